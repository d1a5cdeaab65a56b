"""An equation of Word or PowerPoint on one line."""

from farm.extraction.notation import fraction, grouped, lowered, raised
from farm.extraction.office.package import Element, attribute, find, is_on, name_of


def equation(element: Element) -> str:
    name = name_of(element)

    def part(name: str) -> str:
        return "" if (child := find(element, name)) is None else equation(child)

    def sign(path: str, usual: str) -> str:
        return usual if (child := find(element, f"{name}Pr/{path}")) is None else attribute(child)

    match name:
        case "r":
            is_unseen = any(is_on(each) for each in element.iter("{*}strike", "{*}dstrike", "{*}vanish"))
            return "" if is_unseen else "".join(each.text or "" for each in element.iter("{*}t"))
        case "f":
            return (
                f"({part('num')} over {part('den')})"
                if sign("type", "") == "noBar"
                else fraction(part("num"), part("den"))
            )
        case "sSup" | "sSub" | "sSubSup":
            return part("e") + lowered(part("sub")) + raised(part("sup"))
        case "sPre":
            return f" {lowered(part('sub'))}{raised(part('sup'))}{part('e')}"
        case "limLow" | "limUpp":
            return part("e") + (lowered if name == "limLow" else raised)(part("lim"))
        case "rad":
            return (f" {raised(degree)}" if (degree := part("deg")) else "") + f"√{grouped(part('e'))}"
        case "nary":
            return f"{sign('chr', '∫')}{lowered(part('sub'))}{raised(part('sup'))} {part('e')}"
        case "d":
            inside = sign("sepChr", "|").join(map(equation, element.iterchildren("{*}e")))
            return sign("begChr", "(") + inside + sign("endChr", ")")
        case "func":
            return f"{part('fName')} {part('e')}"
        case "acc" | "bar":
            return part("e") + sign("chr", "\u0302" if name == "acc" else "\u0305")
        case "del" | "moveFrom" | "phant":
            return ""
    joint = {"m": "; ", "eqArr": "; ", "oMathPara": "; ", "mr": ", "}.get(name, "")
    return joint.join(equation(child) for child in element if not name_of(child).endswith("Pr"))

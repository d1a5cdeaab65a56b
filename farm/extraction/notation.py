"""Plain text for what a page shows by position or by font: raised and lowered text, fractions and symbols."""

import re
from collections.abc import Iterable
from unicodedata import normalize

# Readers mark text with these noncharacters, and `finished` spells it out once the neighbouring runs are known.
_UP, _DOWN, _END_UP, _END_DOWN, EDGE = "\ufdd0", "\ufdd1", "\ufdd2", "\ufdd3", "\ufdd4"
_FIGURES = "0123456789+-−\u2013=()"
_RAISED = str.maketrans(_FIGURES, "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁼⁽⁾")
_LOWERED = str.maketrans(_FIGURES, "₀₁₂₃₄₅₆₇₈₉₊₋₋₋₌₍₎")
_SHIFTED = re.compile(f"([{_UP}{_DOWN}])([^{_UP}-{_END_DOWN}]*)[{_END_UP}{_END_DOWN}]")
_STACKED = re.compile(f"(?<![^\\W\\d]){_UP}(\\d+){_END_UP}(?:[/\u2044]?{_DOWN}|\u2044)(\\d+){_END_DOWN}?")
_ORDINAL = re.compile(r"st|nd|rd|th|er|re|ème")
_SIGN = re.compile(r"[^\w∞]+|\[.*\]|[ºª]")
_MEETS_AT_AN_EDGE = re.compile(f"(?<=[\\d%]){EDGE}+(?=[\\d$€£A-Z])|(?<=[a-z]){EDGE}+(?=[A-Z\\d$€£])")
_FRACTIONS = {normalize("NFKC", each).replace("\u2044", "/"): each for each in "¼½¾⅐⅑⅒⅓⅔⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞"}
_SPELT = {
    **dict.fromkeys([*range(0xFDD0, 0xFDD5), 0xAD, 0x200B, 0x2060, 0xFEFF, *range(9), *range(14, 28)], ""),
    **{code: normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)},
    0x2011: "-",
}
# Adobe's Symbol encoding, from the codes 0x20 and 0xA1. A space stands where it has a piece of a larger glyph.
_SYMBOL = {
    **dict(enumerate(" !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_ αβχδεφγηιϕκλµνοπθρστυϖωξψζ{|}∼", 0x20)),  # noqa: E501, RUF001
    **dict(enumerate("ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…  ↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊〈®©™∑", 0xA1)),  # noqa: RUF001
}  # fmt: skip
_WINGDINGS = {0x6F: "☐", 0x71: "☐", 0xA8: "☐", 0x78: "☒", 0xFD: "☒", 0xFE: "☑", 0xFB: "✗", 0xFC: "✓", 0xE0: "→"}
_FONTS = {"symbol": _SYMBOL, "wingdings": _WINGDINGS, "wingdings 2": {0x4F: "✗", 0x50: "✓", 0x52: "☑", 0xA3: "☐"}}


def raised(text: str) -> str:
    return f"{_UP}{text}{_END_UP}"


def lowered(text: str) -> str:
    return f"{_DOWN}{text}{_END_DOWN}"


def fraction(above: str, below: str) -> str:
    """It cannot be read as part of a whole number before it."""
    above, below = finished(above), finished(below)
    return _FRACTIONS.get(f"{above}/{below}") or f" {grouped(above)}/{grouped(below)} "


def grouped(text: str) -> str:
    return text if re.fullmatch(r"\d+\.?\d*|\w|\([^()]*\)", text := text.strip()) else f"({text})"


def numeral(number: int, like: str) -> str:
    """A list's number, in the style of "1", "a", "A", "i" or "I"."""
    if not 0 < number < 400 or like not in ("a", "A", "i", "I"):
        return str(number)
    ones = ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")
    roman = "c" * (number // 100) + ones[number // 10 % 10].translate(str.maketrans("ivx", "xlc")) + ones[number % 10]
    text = roman if like in "iI" else chr(ord("a") + (number - 1) % 26) * (1 + (number - 1) // 26)
    return text.upper() if like.isupper() else text


def checkbox(is_checked: bool) -> str:
    return " [checked] " if is_checked else " [not checked] "


def in_font(text: str, font: str) -> str:
    """A symbol font draws other signs than its codes name: its "m" is µ."""
    if (signs := _FONTS.get(font.strip("'\" ").casefold())) is None:
        return text
    codes = (ord(each) - 0xF000 * ("\uf000" <= each <= "\uf0ff") for each in text)
    return "".join(signs.get(code, chr(code) if code > 0xFF or code <= 0x20 else "•") for code in codes)


def finished(text: str) -> str:
    """With single spaces, and its marks spelt out."""
    return " ".join(spelt_out(text).translate(_SPELT).split())


def spelt_out(text: str) -> str:
    """An `EDGE` becomes a space where two figures or words meet at it."""
    if not text.isascii():
        text = _MEETS_AT_AN_EDGE.sub(" ", text).replace(EDGE, "")
        text = text.replace(raised(""), "").replace(lowered(""), "")
        text = text.replace(_END_UP + _UP, "").replace(_END_DOWN + _DOWN, "")
        text, count = _STACKED.sub(lambda found: fraction(found[1], found[2]), text), 1
        while count:
            text, count = _SHIFTED.subn(_spelt, text)
    return text


def _spelt(found: re.Match[str]) -> str:
    text, is_up = found[2].strip(), found[1] == _UP
    is_ordinal = found.string[found.start() - 1].isdigit() and _ORDINAL.fullmatch(text)
    if not text.strip(_FIGURES):
        spelt = text.translate(_RAISED if is_up else _LOWERED)
    elif is_ordinal or _SIGN.fullmatch(text):
        spelt = text
    elif len(text.split()) > 3:
        # Small print, and no index.
        spelt = f" {text} "
    else:
        runs_on = found.string[found.end() : found.end() + 1].isalnum() and text == found[2]
        spelt = "™" if text == "TM" else "_^"[is_up] + (f"({text})" if runs_on else grouped(text))
    return found[2].replace(text, spelt) if text else found[2]


def on_one_line(lines: Iterable[str]) -> str:
    """The lines of one cell. "Fee 10" above "20 seats" does not become "Fee 10 20 seats"."""
    text = ""
    for line in filter(None, map(finished, lines)):
        is_wrapped = text.endswith((".", ",", ":", ";", "!", "?")) or line[0].islower() or line[0] == "("
        text += line if not text else f" {line}" if is_wrapped else f"; {line}"
    return text

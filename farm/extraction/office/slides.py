"""The slides that a PowerPoint file shows, with their speaker's notes."""

import io

from farm.extraction.blocks import Block, Blocks, Omission
from farm.extraction.notation import on_one_line
from farm.extraction.office.drawings import drawing_blocks, is_hidden, text_lines
from farm.extraction.office.package import Element, Package, attribute, find


def slides_blocks(data: bytes) -> Blocks:
    package = Package(io.BytesIO(data))
    deck, links = package.xml(package.main), package.links(package.main)
    size, seen = find(deck, "sldSz"), set[str]()
    for number, entry in enumerate(deck.iterfind("{*}sldIdLst/{*}sldId"), 1):
        part = links[attribute(entry, "id")].part
        if (slide := package.xml(part)).get("show") not in ("0", "false"):
            yield from (each._replace(place=f"slide {number}") for each in _slide(package, part, slide, size, seen))


def _slide(package: Package, part: str, slide: Element, size: Element, seen: set[str]) -> Blocks:
    shapes = [shape for shape in find(slide, "cSld/spTree") if not is_hidden(shape) and _is_on_the_slide(shape, size)]
    titles = [shape for shape in shapes if _role(shape) in ("title", "ctrTitle")]
    # A slide with no title still ends the one before.
    yield Block(title := on_one_line(line for shape in titles for line in text_lines(find(shape, "txBody"))), 1)
    links = package.links(part)
    body = [each for shape in shapes if shape not in titles for each in drawing_blocks(package, links, shape)]
    yield from body
    if not (title or body) and next(slide.iter("{*}pic"), None) is not None:
        yield Omission("", "it shows only pictures")
    for notes in package.linked(part, "notesSlide"):
        spoken = (shape for shape in package.xml(notes).iter("{*}sp") if _role(shape) == "body")
        yield from (Block(f"Speaker's notes: {line}") for shape in spoken for line in text_lines(find(shape, "txBody")))
    # What a layout or its master prints on every slide is read once.
    for layout in set(package.linked(part, "slideLayout")) - seen:
        for template in (each for each in [layout, *package.linked(layout, "slideMaster")] if each not in seen):
            seen.add(template)
            for shape in package.xml(template).iter("{*}sp"):
                if _role(shape) is None and _is_on_the_slide(shape, size):
                    yield from drawing_blocks(package, {}, shape)


def _role(shape: Element) -> str | None:
    """Of a placeholder."""
    return None if (holder := find(shape, "nvSpPr/nvPr/ph")) is None else attribute(holder, "type")


def _is_on_the_slide(shape: Element, size: Element) -> bool:
    frame = shape.find(".//{*}xfrm")
    if size is None or (corner := find(frame, "off")) is None or (extent := find(frame, "ext")) is None:
        return True
    return all(-int(extent.get(f"c{axis}")) <= int(corner.get(axis)) < int(size.get(f"c{axis}")) for axis in "xy")

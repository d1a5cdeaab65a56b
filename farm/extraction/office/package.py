"""An Office file is a zip of XML parts that refer to each other. Names are matched in any namespace."""

import posixpath
import zipfile
from collections.abc import Iterator
from typing import IO, Any, NamedTuple
from urllib.parse import unquote

from lxml import etree

from farm.extraction.blocks import Unreadable

Element = Any
MAX_UNPACKED_BYTES = 2**30
# Real documents pack about twenty to one.
_LARGE_PART, _MOST_PACKING = 2**24, 100
_OLE = b"\xd0\xcf\x11\xe0"
_OFF = ("0", "false", "off", "none")


class Link(NamedTuple):
    kind: str
    part: str


class Package:
    def __init__(self, file: IO[bytes]) -> None:
        if file.read(len(_OLE)) == _OLE:
            raise Unreadable("it is encrypted, or in Office's old format; save it again with no password")
        self._zip = zipfile.ZipFile(file)
        self._parts = {each.filename.replace("\\", "/").lower(): each for each in self._zip.infolist()}
        self._unpacked = 0
        self.main = next(link.part for link in self.links("").values() if link.kind == "officeDocument")

    def open(self, part: str) -> IO[bytes]:
        entry = self._parts[part.lower()]
        self._unpacked += entry.file_size
        is_bomb = self._unpacked > _LARGE_PART and entry.file_size > _MOST_PACKING * entry.compress_size
        if is_bomb or self._unpacked > MAX_UNPACKED_BYTES:
            raise Unreadable(f"it is too large: it unpacks to {self._unpacked:,} bytes or more")
        return self._zip.open(entry)

    def xml(self, part: str) -> Element:
        with self.open(part) as file:
            return etree.parse(
                file, etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
            ).getroot()

    def stream(self, part: str, *names: str) -> Iterator[Element]:
        """The elements of these names, each of which is dropped once the next is asked for."""
        with self.open(part) as file:
            for _, element in etree.iterparse(file, tag=[f"{{*}}{name}" for name in names], resolve_entities=False):
                yield element
                element.clear()
                while element.getprevious() is not None:
                    del element.getparent()[0]

    def links(self, part: str) -> dict[str, Link]:
        """To the other parts that it uses, by id."""
        folder, name = posixpath.split(part)
        if (listing := posixpath.join(folder, "_rels", f"{name}.rels")).lower() not in self._parts:
            return {}
        return {
            each.get("Id"): Link(
                each.get("Type").rpartition("/")[2],
                posixpath.normpath(posixpath.join("/", folder, unquote(each.get("Target")))).lstrip("/"),
            )
            for each in self.xml(listing)
            if each.get("TargetMode") != "External"
        }

    def linked(self, part: str, kind: str) -> list[str]:
        return [
            link.part for link in self.links(part).values() if link.kind == kind and link.part.lower() in self._parts
        ]


def name_of(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def find(element: Element, path: str) -> Element:
    """The first descendant on a path of plain names, or None."""
    for name in path.split("/"):
        element = None if element is None else next(element.iterchildren(f"{{*}}{name}"), None)
    return element


def attribute(element: Element, name: str = "val") -> str:
    """Empty if it or its element is absent. Of two that share a name, the one with a namespace."""
    items = () if element is None else element.items()
    return next((str(value) for key, value in reversed(items) if key.endswith(f"}}{name}")), "") or dict(items).get(
        name, ""
    )


def is_on(element: Element) -> bool:
    """Of a switch, which is on if it is there and does not say otherwise."""
    return element is not None and attribute(element) not in _OFF

"""The text of a PDF, Word, Markdown, HTML or text file, page by page."""

import io
import re
import zipfile
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from farm.sentences import unwrapped

MAX_DOCUMENT_BYTES = 200 * 2**20
MAX_DOCUMENT_CHARACTERS = 20_000_000
_OLE = b"\xd0\xcf\x11\xe0"
_WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"


class Unreadable(Exception):
    """Why a file gives no text."""


class Extracted(NamedTuple):
    pages: list[str]
    is_paged: bool = False
    scanned: tuple[int, ...] = ()
    """The pages, from 1, that hold a picture and no text."""


def extract(data: bytes, suffix: str) -> Extracted:
    try:
        found = READERS[suffix](data)
    except Unreadable:
        raise
    # The libraries' errors on a damaged file share no base class.
    except Exception as error:
        raise Unreadable(f"it is broken ({' '.join(str(error).split())[:120] or type(error).__name__})") from error
    if not any(page.strip() for page in found.pages):
        raise Unreadable("it is scanned, and holds no text; run OCR on it" if found.scanned else "it holds no text")
    if sum(map(len, found.pages)) > MAX_DOCUMENT_CHARACTERS:
        raise Unreadable(f"it has more than {MAX_DOCUMENT_CHARACTERS:,} characters")
    return found._replace(pages=[page.encode(errors="replace").decode() for page in found.pages])


def _pdf(data: bytes) -> Extracted:
    import pypdfium2 as pdfium

    try:
        document = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if "password" in str(error).lower():
            raise Unreadable("it is encrypted, and needs a password") from error
        raise
    pages, scanned = [], []
    with document:
        for number, page in enumerate(document, 1):
            # PDFium marks a word that is hyphenated at the end of a line with one of these.
            text = re.sub("[\x02\ufffe]\\s*", "", page.get_textpage().get_text_bounded())
            pages.append(unwrapped(text.replace("\r\n", "\n")))
            if not text.strip() and any(page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE])):
                scanned.append(number)
            page.close()
    return Extracted(pages, True, tuple(scanned))


def _word(data: bytes) -> Extracted:
    """Word stores no pages, only where they last broke. A file without such marks has no page numbers."""
    import docx

    if data.startswith(_OLE):
        raise Unreadable("it is encrypted, or in Word's old format; save it as a plain .docx")
    if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()) > 2 * MAX_DOCUMENT_BYTES:
        raise Unreadable(f"it unpacks to more than {2 * MAX_DOCUMENT_BYTES:,} bytes")
    body = docx.Document(io.BytesIO(data)).element.body
    is_rendered = next(body.iter(f"{_WORD}lastRenderedPageBreak"), None) is not None
    pages = "".join(_word_text(body, is_rendered=is_rendered)).split("\f")
    return Extracted(pages, len(pages) > 1)


def _word_text(element: Any, *, is_rendered: bool) -> Iterator[str]:
    """Through the XML, since the library's paragraphs leave out tracked insertions and content controls."""
    for child in element:
        match str(child.tag).removeprefix(_WORD):
            case "t":
                yield child.text or ""
            case "lastRenderedPageBreak":
                yield "\f"
            case "br" if child.get(f"{_WORD}type") == "page":
                yield "\n" if is_rendered else "\f"
            case "br" | "cr" | "tab" | "noBreakHyphen" as name:
                yield {"tab": " ", "noBreakHyphen": "-"}.get(name, "\n")
            case "tbl":
                rows = (row.findall(f"{_WORD}tc") for row in child.findall(f"{_WORD}tr"))
                cells = [["".join(_word_text(cell, is_rendered=is_rendered)) for cell in row] for row in rows]
                yield from (
                    line + "\n" + "\f" * ("\f" in "".join(row)) for line, row in zip(_table(cells), cells, strict=True)
                )
            case "del" | "moveFrom" | "pPr" | "rPr":
                pass
            case name if not name.endswith("}Fallback"):
                yield from _word_text(child, is_rendered=is_rendered)
                yield "\n" * (name == "p")


def _table(rows: list[list[str]]) -> Iterator[str]:
    """A line for each row. Below the header each cell names its column, since a passage may hold one row alone."""
    header, *body = [[" ".join(cell.split()) for cell in row] for row in rows] or [[]]
    yield " | ".join(header)
    for row in body:
        # A table of two columns is often a list of names and values, with no header.
        is_named = len(row) == len(header) > 2
        yield (
            " | ".join(f"{name}: {cell}" if name else cell for name, cell in zip(header, row, strict=True))
            if is_named
            else " | ".join(row)
        )


def _html(data: bytes) -> Extracted:
    """All that a reader sees. The user chose this page, so nothing is dropped as boilerplate."""
    from trafilatura.utils import load_html

    if (tree := load_html(data if b"<html" in data[:4096].lower() else b"<html><body>%b</body></html>" % data)) is None:
        raise Unreadable("it holds no text")
    for hidden in tree.xpath("//script | //style | //nav | //template | //noscript | //*[@hidden]"):
        hidden.drop_tree()
    for element in tree.iter():
        element.text, element.tail = (text and re.sub(r"\s+", " ", text) for text in (element.text, element.tail))
    for table in tree.xpath("//table[not(.//table)]"):
        rows = [[cell.text_content() for cell in row.xpath("td | th")] for row in table.iter("tr")]
        lines = [*(caption.text_content() for caption in table.iter("caption")), *_table(rows)]
        table.clear(keep_tail=True)
        table.text = "\n".join(lines)
    for block in tree.iter(*"title p div li dt dd br tr td table pre section blockquote h1 h2 h3 h4 h5 h6".split()):  # noqa: SIM905
        block.text, block.tail = "\n" + (block.text or ""), "\n" + (block.tail or "")
    return Extracted([re.sub(r"\s*\n\s*", "\n", tree.text_content()).strip()])


def _text(data: bytes) -> Extracted:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Unreadable("it is not UTF-8 text; save it as UTF-8") from error
    if "\0" in text:
        raise Unreadable("it is not UTF-8 text; save it as UTF-8")
    pages = [unwrapped(page) for page in re.sub("\r\n?", "\n", text).split("\f")]
    return Extracted(pages, len(pages) > 1)


READERS: dict[str, Callable[[bytes], Extracted]] = {
    ".pdf": _pdf,
    ".docx": _word,
    **dict.fromkeys((".html", ".htm", ".xhtml"), _html),
    **dict.fromkeys((".md", ".markdown", ".mdx", ".rst", ".txt", ".text"), _text),
}

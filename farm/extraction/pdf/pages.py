"""The words that each page of a PDF shows, with its filled fields, and less what is struck out or hidden."""

import ctypes
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from farm.extraction.blocks import Block, Blocks, Omission, Unreadable
from farm.extraction.notation import in_font
from farm.extraction.pdf.drawing import Drawing
from farm.extraction.pdf.layout import Layout
from farm.extraction.pdf.lines import Box, Word

MAX_PAGES = 10_000
# A page that pictures fill so far is a scan, unless it has more text than a stamp or a running header would.
_SCANNED_SHARE, _LONGEST_STAMP = 0.4, 400
_GARBLED = re.compile("[\x00-\x08\x0e-\x1f\x80-\x9f\ue000-\uf8ff\ufffd]")
_BOLD = re.compile(r"(?i)bold|black|heavy|demi|medi\b|cmbx")


class _Run(NamedTuple):
    """What the letters of one text object have in common."""

    handle: int
    degrees: int
    cosine: float
    sine: float
    baseline: float
    size: float
    is_bold: bool
    font: str


def pdf_blocks(data: bytes) -> Blocks:
    try:
        document = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if re.search("password|security", str(error).lower()):
            raise Unreadable("it is encrypted, and needs a password") from error
        raise
    with document:
        if len(document) > MAX_PAGES:
            raise Unreadable(f"it has more than {MAX_PAGES:,} pages")
        if document.get_formtype() == raw.FORMTYPE_XFA_FULL:
            raise Unreadable("it is a dynamic XFA form; print it to a PDF")
        document.init_forms()
        layout = Layout()
        for at in range(len(document)):
            place = f"page {at + 1}"
            try:
                page = document[at]
            except pdfium.PdfiumError:
                yield Omission(place, "it is broken")
                continue
            # Even a blank page is a sign of progress.
            yield Block("")
            yield from (each._replace(place=place) for each in _page_blocks(page, layout))
            page.close()
        names = (document.get_attachment(at).get_name() for at in range(document.count_attachments()))
        # Acrobat attaches its own settings.
        for name in (name for name in names if not name.endswith(".joboptions")):
            yield Omission(f"attachment {name}", "attached files are not read")


def _page_blocks(page: Any, layout: Layout) -> Blocks:
    drawing = Drawing(page, text := page.get_textpage())
    by_direction: defaultdict[int, list[Word]] = defaultdict(list)
    has_text_layer, letters, garbled = False, 0, 0
    for word, run, box in _words(text, drawing):
        if (is_layer := drawing.is_text_layer(run.handle, box)) or drawing.shows(run.handle, box, word.size):
            has_text_layer |= is_layer
            word.text = in_font(word.text, run.font) if _GARBLED.search(word.text) else word.text
            # Lists take their marks from fonts of symbols.
            word.text = "•" if len(word.text) == 1 and "\ue000" <= word.text <= "\uf8ff" else word.text
            word.text, count = _GARBLED.subn("\ufffd", word.text)
            letters, garbled = letters + len(word.text), garbled + count
            by_direction[run.degrees].append(word)
    by_direction[0] += drawing.fields
    if 4 * garbled > letters:
        yield Omission("", "its font does not say which letters it draws; run OCR on it")
        return
    is_bare = not letters and not drawing.fields
    is_stamped = letters < _LONGEST_STAMP and not has_text_layer and drawing.pictured_share > _SCANNED_SHARE
    if is_stamped or (is_bare and drawing.pictured_share) or (letters < _LONGEST_STAMP and drawing.has_outlines):
        yield Omission("", "it is scanned, or its text is drawn as a picture; run OCR on it")
    for at, (degrees, words) in enumerate(sorted(by_direction.items(), key=lambda each: -len(each[1]))):
        rules = [_turned(rule, degrees) for rule in drawing.rules] if degrees % 90 == 0 else []
        # Text that runs another way, such as a watermark, heads nothing.
        blocks = (Layout() if at else layout).blocks(words, rules)
        yield from (block._replace(level=None) if at else block for block in blocks)


def _turned(box: Box, degrees: int) -> Box:
    for _ in range(degrees // 90):
        box = Box(-box.bottom, box.left, -box.top, box.right)
    return box


def _words(text: Any, drawing: Drawing) -> Iterator[tuple[Word, _Run, Box]]:
    """Each in the frame in which it is upright, and with its box on the page."""
    handle, rectangle, runs = text.raw, raw.FS_RECTF(), dict[int, _Run]()
    letters: list[str] = []
    run, follows_space, left, top, right, bottom = None, False, 0.0, 0.0, 0.0, 0.0
    for at in range((count := text.count_chars()) + 1):
        letter = chr(min(raw.FPDFText_GetUnicode(handle, at), 0x10FFFF)) if at < count else " "
        is_space, its = letter.isspace(), None
        if not is_space and (drawn := raw.FPDFText_GetTextObject(handle, at)):
            key = ctypes.addressof(drawn.contents)
            its = runs.get(key) or runs.setdefault(key, _run(handle, at, key))
            raw.FPDFText_GetLooseCharBox(handle, at, rectangle)
            x0, y0, x1, y1 = rectangle.left, -rectangle.top, rectangle.right, -rectangle.bottom
            if drawing.has_strikes and not its.degrees and drawing.is_struck(x0, x1, its.baseline, its.size):
                letter = ""
        if run and letters and (its is not run or max(x0 - right, left - x1) > 0.25 * run.size):
            ends = [x * run.cosine - y * run.sine for x in (left, right) for y in (top, bottom)]
            spelt = "".join(letters).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            word = Word(spelt, min(ends), max(ends), run.baseline, run.size, run.is_bold, follows_space, at)
            yield word, run, Box(left, top, right, bottom)
            letters, follows_space = [], False
        if (run := its) is None:
            follows_space |= is_space and at < count and not raw.FPDFText_IsGenerated(handle, at)
            continue
        if not letters:
            left, top, right, bottom = x0, y0, x1, y1
        elif run.degrees or x0 < left:
            left, top, right, bottom = min(left, x0), min(top, y0), max(right, x1), max(bottom, y1)
        elif x1 > right:
            right = x1
        # PDFium marks a hyphen at the end of a line with one of these.
        letters.append("-" if letter in ("\x02", "\ufffe") else letter)


def _run(text: Any, at: int, handle: int) -> _Run:
    matrix, x, y, name = raw.FS_MATRIX(), ctypes.c_double(), ctypes.c_double(), ctypes.create_string_buffer(128)
    raw.FPDFText_GetMatrix(text, at, matrix)
    raw.FPDFText_GetCharOrigin(text, at, x, y)
    raw.FPDFText_GetFontInfo(text, at, name, len(name), None)
    size, font = raw.FPDFText_GetFontSize(text, at), name.value.decode(errors="replace")
    angle = math.atan2(matrix.b * size, matrix.a * size)
    # The text layer of a scan is a little askew.
    degrees = 15 * round(math.degrees(angle) / 15) % 360
    cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    height = abs(size * (matrix.a * matrix.d - matrix.b * matrix.c)) / (math.hypot(matrix.a, matrix.b) or 1)
    family = re.sub(r"^\w+\+|MT$|-Regular", "", font)
    baseline = x.value * sine - y.value * cosine
    return _Run(handle, degrees, cosine, sine, baseline, height or 1, bool(_BOLD.search(font)), family)

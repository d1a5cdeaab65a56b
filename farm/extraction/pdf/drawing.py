"""All on a PDF's page beside its text: rules, pictures, fields, and whatever strikes text out or hides it."""

import ctypes
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from farm.extraction.notation import checkbox
from farm.extraction.pdf.lines import Box, Word

_THICKEST_RULE, _SMALLEST_TEXT, _LEAST_CONTRAST = 2.5, 1.5, 12
_MOST_RULES, _MOST_PIXELS, _DEEPEST = 5000, 4_000_000, 15
# So many small curved shapes are letters that were turned into outlines.
_FEWEST_OUTLINES = 150
_UNSHOWN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_PASSWORD = 1 << 13
_IDENTITY = pdfium.PdfMatrix()


class Drawing:
    """Heights are the page's own, negated, so that they grow downwards."""

    def __init__(self, page: Any, text: Any) -> None:
        self._page, self._text = page, text
        self._verdicts: dict[Box, bool] = {}
        left, bottom, right, top = page.get_bbox()
        self._frame = Box(left, -top, right, -bottom)
        self.rules: list[Box] = []
        self.fields: list[Word] = []
        self._pictures: list[Box] = []
        self._patches: list[tuple[int, Box]] = []
        self._order: dict[int, int] = {}
        self._unpainted: set[int] = set()
        self._outlines = 0
        for order, (handle, matrix) in enumerate(_objects(page.raw, _IDENTITY, 0)):
            self._note(order, handle, matrix)
        self._by_height: defaultdict[int, list[Box]] = defaultdict(list)
        self._marked: list[Box] = []
        for rule in self.rules:
            if rule.bottom - rule.top < _THICKEST_RULE < rule.right - rule.left:
                self._by_height[round((rule.top + rule.bottom) / 2)].append(rule)
        for at in range(raw.FPDFPage_GetAnnotCount(page)):
            annotation = raw.FPDFPage_GetAnnot(page, at)
            if not raw.FPDFAnnot_GetFlags(annotation) & _UNSHOWN:
                self._annotate(annotation)
            raw.FPDFPage_CloseAnnot(annotation)
        self.has_strikes = bool(self._by_height or self._marked)
        self.has_outlines = self._outlines >= _FEWEST_OUTLINES
        self.pictured_share = sum(_area(_within(each, self._frame)) for each in self._pictures) / (
            _area(self._frame) or 1
        )

    def _note(self, order: int, handle: Any, matrix: Any) -> None:
        kind = raw.FPDFPageObj_GetType(handle)
        if kind == raw.FPDF_PAGEOBJ_TEXT:
            self._order[key := ctypes.addressof(handle.contents)] = order
            if raw.FPDFTextObj_GetTextRenderMode(handle) == raw.FPDF_TEXTRENDERMODE_INVISIBLE or not _opacity(handle):
                self._unpainted.add(key)
            return
        edges = [ctypes.c_float() for _ in range(4)]
        raw.FPDFPageObj_GetBounds(handle, *edges)
        left, bottom, right, top = matrix.on_rect(*(edge.value for edge in edges))
        box = Box(left, -top, right, -bottom)
        if kind == raw.FPDF_PAGEOBJ_IMAGE:
            self._pictures.append(box)
        elif kind == raw.FPDF_PAGEOBJ_PATH and len(self.rules) < _MOST_RULES:
            is_filled, is_stroked = ctypes.c_int(), ctypes.c_int()
            raw.FPDFPath_GetDrawMode(handle, is_filled, is_stroked)
            segments = raw.FPDFPath_CountSegments(handle)
            if is_stroked.value:
                self.rules += _straight_lines(handle, matrix) if segments < _MOST_RULES else ()
            elif is_filled.value and min(right - left, top - bottom) < _THICKEST_RULE:
                self.rules.append(box)
            if is_filled.value and segments <= 6 and not raw.FPDFPageObj_HasTransparency(handle):
                self._patches += [(order, box)] * (_THICKEST_RULE < top - bottom < 60)
            self._outlines += segments // 20 + 1 if is_filled.value and segments > 8 and top - bottom < 30 else 0

    def _annotate(self, annotation: Any) -> None:
        rectangle, corners = raw.FS_RECTF(), raw.FS_QUADPOINTSF()
        raw.FPDFAnnot_GetRect(annotation, rectangle)
        box = _box([rectangle.left, rectangle.right], [rectangle.top, rectangle.bottom])
        match raw.FPDFAnnot_GetSubtype(annotation):
            case raw.FPDF_ANNOT_STRIKEOUT | raw.FPDF_ANNOT_REDACT:
                count = raw.FPDFAnnot_CountAttachmentPoints(annotation)
                self._marked += [box] * (not count)
                for at in range(count):
                    raw.FPDFAnnot_GetAttachmentPoints(annotation, at, corners)
                    self._marked.append(
                        _box([corners.x1, corners.x2, corners.x3], [corners.y1, corners.y2, corners.y3])
                    )
                return
            case raw.FPDF_ANNOT_FREETEXT:
                text = _string(partial(raw.FPDFAnnot_GetStringValue, annotation, b"Contents"))
            case raw.FPDF_ANNOT_WIDGET if self._page.formenv:
                text = _field_value(self._page.formenv.raw, annotation)
            case _:
                return
        if text := " ".join(text.split()):
            baseline = box.top + min((box.bottom - box.top) / 2, 12) + 3
            right = min(box.right, box.left + 5 * len(text))
            self.fields.append(Word(text, box.left, right, baseline, 10, follows_space=True))

    def is_struck(self, left: float, right: float, baseline: float, size: float) -> bool:
        """Of one letter. A line through its middle strikes it out, unless that is the grid of a chart."""
        middle = (left + right) / 2
        if any(box.left < middle < box.right and box.top < baseline - 0.3 * size < box.bottom for box in self._marked):
            return True
        for height in range(round(baseline - 0.48 * size), round(baseline - 0.17 * size) + 1):
            for rule in self._by_height.get(height, ()):
                if rule.left < middle < rule.right and self._lies_on_text(rule):
                    return True
        return False

    def _lies_on_text(self, rule: Box) -> bool:
        if rule not in self._verdicts:
            count = raw.FPDFText_GetBoundedText(
                self._text, rule.left, 1 - rule.top, rule.right, -1 - rule.bottom, None, 0
            )
            self._verdicts[rule] = 14 * count > rule.right - rule.left or rule.right - rule.left < 40
        return self._verdicts[rule]

    def is_text_layer(self, run: int, box: Box) -> bool:
        """Whether it is the unpainted text that OCR lays over a scan."""
        return run in self._unpainted and any(_area(_within(box, picture)) for picture in self._pictures)

    def shows(self, run: int, box: Box, size: float) -> bool:
        """Text that is white on white, covered, clipped or on a hidden layer leaves no trace in the rendered page."""
        if run in self._unpainted or size < _SMALLEST_TEXT:
            return False
        x, y, order = (box.left + box.right) / 2, (box.top + box.bottom) / 2, self._order.get(run, math.inf)
        for at, patch in self._patches:
            if at > order and patch.left < x < patch.right and patch.top < y < patch.bottom:
                return False
        pixels, width, height, scale = self._rendered
        left, right = (round((x - self._frame.left) * scale) for x in (box.left, box.right))
        top, bottom = (round((y - self._frame.top) * scale) for y in (box.top, box.bottom))
        left, right, middle = max(left, 0), min(max(right, left + 2), width), (top + bottom) // 2
        low, high = 255, 0
        for row in (middle, *range(top, bottom + 1)):
            if 0 <= row < height and left < right:
                shades = pixels[row * width + left : row * width + right]
                low, high = min(low, *shades), max(high, *shades)
                if high - low > _LEAST_CONTRAST:
                    return True
        return False

    @cached_property
    def _rendered(self) -> tuple[bytes, int, int, float]:
        scale = min(1.0, math.sqrt(_MOST_PIXELS / (_area(self._frame) or 1)))
        turn = -self._page.get_rotation() % 360
        bitmap = self._page.render(scale, turn, grayscale=True, draw_annots=False, may_draw_forms=False)
        return bytes(bitmap.buffer), bitmap.stride, bitmap.height, scale


def _objects(parent: Any, matrix: Any, depth: int) -> Iterator[tuple[Any, Any]]:
    """In the order of painting, each with what takes its place in a form to the page."""
    count, get = (
        (raw.FPDFFormObj_CountObjects, raw.FPDFFormObj_GetObject)
        if depth
        else (raw.FPDFPage_CountObjects, raw.FPDFPage_GetObject)
    )
    for at in range(count(parent)):
        if raw.FPDFPageObj_GetType(handle := get(parent, at)) != raw.FPDF_PAGEOBJ_FORM:
            yield handle, matrix
        elif depth < _DEEPEST:
            yield from _objects(handle, _matrix_of(handle).multiply(matrix), depth + 1)


def _matrix_of(handle: Any) -> Any:
    raw.FPDFPageObj_GetMatrix(handle, matrix := raw.FS_MATRIX())
    return pdfium.PdfMatrix.from_raw(matrix)


def _straight_lines(path: Any, outer: Any) -> Iterator[Box]:
    matrix, x, y, last = _matrix_of(path).multiply(outer), ctypes.c_float(), ctypes.c_float(), None
    for at in range(raw.FPDFPath_CountSegments(path)):
        raw.FPDFPathSegment_GetPoint(segment := raw.FPDFPath_GetPathSegment(path, at), x, y)
        point = matrix.on_point(x.value, y.value)
        if last and raw.FPDFPathSegment_GetType(segment) == raw.FPDF_SEGMENT_LINETO:
            box = _box([last[0], point[0]], [last[1], point[1]])
            if min(box.right - box.left, box.bottom - box.top) < 1:
                yield box
        last = point


def _opacity(text: Any) -> int:
    is_outlined = raw.FPDFTextObj_GetTextRenderMode(text) == raw.FPDF_TEXTRENDERMODE_STROKE
    colour = [ctypes.c_uint(255) for _ in range(4)]
    (raw.FPDFPageObj_GetStrokeColor if is_outlined else raw.FPDFPageObj_GetFillColor)(text, *colour)
    return colour[3].value


def _field_value(form: Any, field: Any) -> str:
    kind, value = raw.FPDFAnnot_GetFormFieldType(form, field), partial(raw.FPDFAnnot_GetFormFieldValue, form, field)
    if kind in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON):
        return checkbox(raw.FPDFAnnot_IsChecked(form, field))
    if kind in (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX):
        options = range(raw.FPDFAnnot_GetOptionCount(form, field))
        chosen = [at for at in options if raw.FPDFAnnot_IsOptionSelected(form, field, at)]
        return ", ".join(_string(partial(raw.FPDFAnnot_GetOptionLabel, form, field, at)) for at in chosen) or _string(
            value
        )
    is_shown = kind == raw.FPDF_FORMFIELD_TEXTFIELD and not raw.FPDFAnnot_GetFormFieldFlags(form, field) & _PASSWORD
    return _string(value) if is_shown else ""


def _string(get: Callable[[Any, int], int]) -> str:
    buffer = ctypes.create_string_buffer(size := get(None, 0))
    get(ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return buffer.raw[:-2].decode("utf-16-le", "replace")


def _box(xs: list[float], ys: list[float]) -> Box:
    return Box(min(xs), -max(ys), max(xs), -min(ys))


def _within(box: Box, frame: Box) -> Box:
    return Box(
        max(box.left, frame.left), max(box.top, frame.top), min(box.right, frame.right), min(box.bottom, frame.bottom)
    )


def _area(box: Box) -> float:
    return max(0, box.right - box.left) * max(0, box.bottom - box.top)

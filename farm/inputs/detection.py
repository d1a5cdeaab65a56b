"""Tells a file's format, and which of its columns hold what, in one pass over its rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

from farm.errors import InputError
from farm.inputs.files.raw import RawRow, check_columns, column_name
from farm.inputs.files.sheets import Wanted
from farm.inputs.formats import Format

FIELDS = ("id", "claim", "evidence", "question", "label")
# The formats that hold a user's own rows, with the columns that may hold the claim, the evidence and the question.
_OWN_ROWS = {
    Format.CLAIMS: (("claim",), ("evidence",), ("question",)),
    Format.AGGREFACT: (("claim",), ("doc",), ("question",)),
    Format.DEEPEVAL: (
        ("actual_output", "actualoutput"),
        ("retrieval_context", "retrievalcontext", "context"),
        ("input",),
    ),
    Format.RAGAS: (("response", "answer"), ("retrieved_contexts", "contexts"), ("user_input", "question")),
}
# The columns that each benchmark cannot do without. A user's own extra column must not turn a file into one.
_BENCHMARKS = {
    Format.SCIFACT: ("claim", "cited_doc_ids"),
    Format.WICE: ("claim", "evidence", "supporting_sentences", "meta"),
    Format.VITAMINC: ("claim", "evidence", "case_id", "page"),
    Format.RAGTRUTH: ("response", "source_id", "labels"),
    Format.AVERITEC: ("claim", "questions"),
    Format.CLIMATE_FEVER: ("claim", "evidences"),
    Format.PUBHEALTH: ("claim", "main_text"),
    Format.FEVER: ("claim", "evidence"),
}
_BESIDE_EVIDENCE = (Format.SCIFACT, Format.WICE, Format.VITAMINC)
_ID_COLUMNS = {Format.CLIMATE_FEVER: "claim_id", Format.PUBHEALTH: "claim_id", Format.VITAMINC: "unique_id"}


@dataclass(frozen=True)
class Hints:
    """What the user says about a file."""

    format: Format | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    """By field."""
    has_documents: bool = False
    """Rows need no evidence of their own."""

    @property
    def wanted(self) -> Wanted:
        usual = [name for claims, *_ in _OWN_ROWS.values() for name in claims]
        return Wanted([self.columns["claim"]] if "claim" in self.columns else usual, 1 if self.has_documents else 2)


@dataclass(frozen=True)
class Layout:
    format: Format
    columns: Mapping[str, str]
    """By field. A benchmark's reader knows all but the id's."""
    rows: int

    @property
    def is_benchmark(self) -> bool:
        return self.format in _BENCHMARKS


def parse_columns(given: Sequence[str]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for each in given:
        name, _, column = map(column_name, each.partition("="))
        if name not in FIELDS or not column or name in columns:
            raise InputError(f"--column takes FIELD=NAME, once for any of {', '.join(FIELDS)}; not {each!r}")
        columns[name] = column
    return columns


def find_layout(name: str, rows: Iterator[RawRow], hints: Hints, *, is_file: bool = True) -> Layout:
    """A file that lacks the format's columns is refused. A program's rows each say so for themselves."""
    if (first := next(rows, None)) is None:
        raise InputError(f"{name} holds no claims")
    columns, filled, count, has_fever_labels, has_fever_brackets = set[str](), set[str](), 0, True, False
    for row in chain([first], rows):
        columns.update(row.fields)
        check_columns(name, len(columns))
        filled.update(column for column in columns - filled if not _is_among(row.fields.get(column), None, ""))
        count += 1
        has_fever_labels &= _is_among(row.fields.get("label"), "SUPPORTS", "REFUTES", None)
        if has_fever_labels and not has_fever_brackets and isinstance(evidence := row.fields.get("evidence"), list):
            has_fever_brackets = any("-LRB-" in each for each in evidence if isinstance(each, str))
    # FEVERlite has the columns of a claims file, but FEVER's labels and FEVER's spelling of brackets.
    is_feverlite = columns == {"claim", "evidence", "label"} and has_fever_labels and has_fever_brackets
    is_fever = is_feverlite or _is_among(first.fields.get("verifiable"), "VERIFIABLE", "NOT VERIFIABLE")
    chosen = hints.format or (Format.FEVER if is_fever and not hints.columns else _by_columns(columns, hints))
    if chosen in _BENCHMARKS:
        found, needed = {"id": _ID_COLUMNS.get(chosen, "id"), **hints.columns}, list(_BENCHMARKS[chosen])
    else:
        found = _own_columns(chosen, columns, filled, hints)
        needed = [found["claim"], *([] if hints.has_documents else [found["evidence"]])]
    if missing := [
        column for column in (*(needed if is_file else ()), *hints.columns.values()) if column not in columns
    ]:
        listed = ", ".join(sorted(filter(None, columns))[:20]) or f"none ({first.where}: {first.problem})"
        remedy = " Name its columns with --column FIELD=NAME, or give documents with --evidence." if is_file else ""
        raise InputError(
            f"{name} has no `{missing[0]}` field, which the {chosen} format needs. Found: {listed}.{remedy}"
        )
    return Layout(chosen, found, count)


def _is_among(value: object, *choices: str | None) -> bool:
    """A program's value may be an array, which `==` would compare item by item."""
    return isinstance(value, str | None) and value in choices


def _own_columns(chosen: Format, columns: set[str], filled: set[str], hints: Hints) -> dict[str, str]:
    """deepeval writes all its columns, whether or not they hold anything."""
    found = {"id": "id", "label": "label"}
    for name, usual in zip(("claim", "evidence", "question"), _OWN_ROWS[chosen], strict=True):
        found[name] = max(usual, key=lambda column: (column in filled, column in columns))
    taken = set(hints.columns.values())
    return {name: f"no {name}" if column in taken else column for name, column in found.items()} | dict(hints.columns)


def _by_columns(columns: set[str], hints: Hints) -> Format:
    for name in () if hints.columns else _BESIDE_EVIDENCE if "evidence" in columns else _BENCHMARKS:
        if columns.issuperset(_BENCHMARKS[name]):
            return name

    def fit(name: Format) -> list[bool]:
        return [not columns.isdisjoint(usual) for usual in _OWN_ROWS[name][:2]]

    return max(_OWN_ROWS, key=fit)

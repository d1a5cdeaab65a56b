"""RAGTruth: a model's whole answer, on the passages, article or record that it was given."""

import re
from pathlib import Path

from evidence_store.snapshot import Passage, Snapshot
from farm.errors import InputError
from farm.inputs.files.opening import File
from farm.inputs.files.tables import json_lines
from farm.inputs.readers.native import record_text
from farm.inputs.rows import Content, Fields, Unusable, objects_of, text_of

SOURCES = "source_info.jsonl"


def read_sources(responses: Path) -> dict[str, Fields]:
    if not (path := responses.with_name(SOURCES)).is_file():
        raise InputError(f"RAGTruth needs its {SOURCES} beside {responses}")
    return {str(row.fields.get("source_id")): row.fields for row in json_lines(File.at(path))}


def read_row(fields: Fields, sources: dict[str, Fields]) -> Content:
    source, question = sources.get(str(fields.get("source_id")), {}), ""
    match given := source.get("source_info"):
        case {"question": str() as question, "passages": str() as passages}:
            texts = [each for each in re.split(r"(?m)^(?=passage \d+:)", passages) if each.strip()]
        case str() | dict():
            texts = [given if isinstance(given, str) else record_text(given)]
        case _:
            raise Unusable(f"its source is not in {SOURCES}")
    kinds = [text_of(span, "label_type") for span in objects_of(fields, "labels")]
    label = "refuted" if any("Conflict" in kind for kind in kinds) else "not enough evidence" if kinds else "supported"
    return Content(text_of(fields, "response"), Snapshot(tuple(map(Passage, texts))), label, question)

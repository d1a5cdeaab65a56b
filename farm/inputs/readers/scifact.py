"""SciFact: each cited abstract, whole, is one passage. The rationales would give the label away."""

from pathlib import Path

from evidence_store.snapshot import Passage, Snapshot
from farm.errors import InputError
from farm.inputs.files.opening import File
from farm.inputs.files.tables import json_lines
from farm.inputs.rows import Content, Fields, Unusable, objects_of, text_of


def read_corpus(claims: Path) -> dict[str, Fields]:
    corpus = claims.with_name("corpus.jsonl")
    if not corpus.is_file():
        raise InputError(f"SciFact needs its corpus.jsonl beside {claims}")
    return {str(row.fields.get("doc_id")): row.fields for row in json_lines(File.at(corpus))}


def read_row(fields: Fields, corpus: dict[str, Fields]) -> Content:
    cited = fields.get("cited_doc_ids")
    if not isinstance(cited, list):
        raise Unusable("`cited_doc_ids` is not a list")
    passages = tuple(_abstract(doc_id, corpus) for doc_id in dict.fromkeys(map(str, cited)))
    return Content(text_of(fields, "claim"), Snapshot(passages), _label(fields))


def _abstract(doc_id: str, corpus: dict[str, Fields]) -> Passage:
    sentences = corpus.get(doc_id, {}).get("abstract")
    if not isinstance(sentences, list):
        raise Unusable(f"abstract {doc_id} is not in corpus.jsonl")
    return Passage(" ".join(" ".join(map(str, sentences)).split()), text_of(corpus[doc_id], "title", ""))


def _label(fields: Fields) -> str | None:
    evidence = fields.get("evidence")
    if not isinstance(evidence, dict):
        return None
    labels = {text_of(rationale, "label") for doc_id in evidence for rationale in objects_of(evidence, doc_id)}
    return "/".join(sorted(labels)) or "NOT ENOUGH INFO"

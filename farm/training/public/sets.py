"""Downloads the public sets, and takes the selected rows of each from its publisher's files."""

import csv
import hashlib
import json
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from farm.inputs.downloads import BENCHMARKS, Benchmark, fetch
from farm.inputs.readers import ragtruth, scifact, wikipedia
from farm.inputs.rows import Content, Fields
from farm.progress import Reporter

SUPPORTED, REFUTED, SILENT, UNSUPPORTED = "supported", "refuted", "not enough evidence", "unsupported"
_LABELS = {"SUPPORTS": SUPPORTED, "REFUTES": REFUTED, "NOT ENOUGH INFO": SILENT}
SELECTED = tomllib.loads(Path(__file__).with_name("selected.toml").read_text(encoding="utf-8"))
_MEGABYTES = 60
SETS = {
    "ragtruth": BENCHMARKS["ragtruth"],
    "infotabs": Benchmark(
        "https://github.com/infotabs/infotabs/archive/34e7dc0900a0d861ad62be3d7371d8eb0aace4fe.zip",
        "c1234463a5f42dd714b925a89419db53222368db2982d4b021a82af6e0c5e13f",
        "InfoTabS, by Gupta, Mehta, Nokhiz and Srikumar (2020). Apache-2.0, with Wikipedia's text (CC BY-SA). "
        "Its authors ask that you read its datasheet before any non-academic use.",
        is_repacked=True,
    ),
    "summedits": Benchmark(
        "https://raw.githubusercontent.com/salesforce/factualNLG/"
        "0da1dfa62c783218d26208c1796d3a2605bec745/data/summedits",
        None,
        "SummEdits, by Laban and others (2023). Apache-2.0; its documents have terms of their own.",
        git_blobs={
            "summedits_ectsum.json": "9302079e05a9aa5056ca9ff3b3a5ac1813f37dfc",
            "summedits_qmsumm.json": "7b4771590ab1c92e7d52a468ef034e1e29f31648",
            "summedits_sales_call.json": "9d496226883465c95a7d6cfeef1b4f4d56e97c9f",
            "summedits_sales_email.json": "a77938f8b839f42243a8742eceded297fc5d7491",
            "summedits_scitldr.json": "498e3240f51772c63e603e4a3250b0d8a2c641e3",
        },
    ),
    "vitaminc": BENCHMARKS["vitaminc"],
    "vitaminc-synthetic": Benchmark(
        BENCHMARKS["vitaminc"].url.replace("_real.zip", "_synthetic.zip"),
        "39daeab516b8adbc6059f7853da9c3e9f413dd2e8933427254499925ba3d88c2",
        "VitaminC's synthetic revisions of that split, which build on FEVER. CC BY-SA 3.0.",
        ("vitaminc_synthetic/test.jsonl",),
    ),
    "scifact": replace(BENCHMARKS["scifact"], members=("data/claims_train.jsonl", "data/corpus.jsonl")),
    "cg2c": Benchmark(
        "https://raw.githubusercontent.com/derenlei/FactCG/"
        "41f185413312ed9b3904ec03963fe899693498e0/data/training_stage2/CG2C_doc.json",
        "0a16f6040a1ca00effcdeaa9d72cf7d3f20c40c7865e49c03c9dffa1282315ce",
        "CG2C, by Lei and others (2025). MIT.",
    ),
    "wice": replace(
        BENCHMARKS["wice"],
        url=BENCHMARKS["wice"].url.replace("test.jsonl", "dev.jsonl"),
        sha256="67531ca79bde4c81d3752fb69d9cb0d3d6763de5c3028f548b83ef053a6f8042",
    ),
}


def download_sets(home: Path, reporter: Reporter) -> dict[str, list[Path]]:
    reporter.note(f"The public sets are downloaded once, into {home / 'data'}. They are about {_MEGABYTES} MB.")
    files = {}
    for name, published in SETS.items():
        reporter.note(published.credit)
        folder = home / "data" / name
        files[name] = fetch(published, folder, f"Fetch it yourself, and put it in {folder}.")
    return files


def _lines(*paths: Path) -> list[bytes]:
    return [line for path in paths for line in path.read_bytes().splitlines()]


def _selected(name: str, paths: Sequence[Path]) -> list[Any]:
    lines = _lines(*paths)
    return [json.loads(lines[at]) for at in SELECTED[name]]


def _row(content: Content, **columns: Any) -> Fields:
    evidence = list(map(asdict, content.snapshot.passages))
    return {
        "claim": content.claim,
        "evidence": evidence,
        "question": content.question,
        "label": content.label,
    } | columns


def ragtruth_rows(files: Sequence[Path]) -> Iterator[Fields]:
    answers = {f"{it['source_id']}-{it['model']}": it for it in map(json.loads, _lines(files[0]))}
    sources = ragtruth.read_sources(files[0])
    for it in map(answers.__getitem__, SELECTED["ragtruth"]):
        kind = sources[it["source_id"]]["task_type"]
        yield _row(ragtruth.read_row(it, sources), spans=it["labels"], group=it["source_id"], kind=kind)


def infotabs_tables(files: Sequence[Path]) -> Iterator[tuple[Fields, list[Fields]]]:
    """Each table of the training split, with its claims."""
    with ZipFile(files[0]) as archive:
        data, claims = archive.namelist()[0].partition("/")[0] + "/data", dict[str, list[Fields]]()
        lines = archive.read(f"{data}/maindata/infotabs_train.tsv").decode().split("\n")
        for row in csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE):
            claims.setdefault(row["table_id"], []).append(row)
        for table, its in claims.items():
            yield json.loads(archive.read(f"{data}/tables/json/{table}.json")), its


def summedits_rows(files: Sequence[Path]) -> Iterator[tuple[Fields, str]]:
    """Each with its summary as it was before the edit."""
    summaries = [it for file in files for it in json.loads(file.read_bytes())]
    for it in map(summaries.__getitem__, SELECTED["summedits"]):
        label, group = SUPPORTED if it["label"] else UNSUPPORTED, hashlib.sha256(it["doc"].encode()).hexdigest()[:12]
        yield {"claim": it["summary"], "evidence": [it["doc"]], "label": label, "group": group}, it["original_summary"]


def vitaminc_rows(files: Sequence[Path]) -> Iterator[Fields]:
    for it in _selected("vitaminc", files):
        yield _row(wikipedia.read_vitaminc_row(it), label=_LABELS[it["label"]], group=it["page"])


def scifact_rows(files: Sequence[Path]) -> Iterator[Fields]:
    claims, corpus = {it["id"]: it for it in map(json.loads, _lines(files[0]))}, scifact.read_corpus(files[0])
    for number in SELECTED["scifact"]:
        content = scifact.read_row(claims[number], corpus)
        yield _row(content, group=content.snapshot.passages[0].title)


def cg2c_rows(files: Sequence[Path]) -> Iterator[Fields]:
    """A claim comes twice: on its document, and on one that lacks a fact."""
    for it in _selected("cg2c", files):
        [claim], label = it["text_b"], SUPPORTED if it["orig_label"] else UNSUPPORTED
        yield {"claim": claim, "evidence": [it["text_a"]], "label": label, "group": claim}


def wice_rows(files: Sequence[Path]) -> Iterator[Fields]:
    for it in _selected("wice", files):
        label = SUPPORTED if it["label"] == SUPPORTED else UNSUPPORTED
        yield _row(wikipedia.read_wice_row(it), label=label, group=it["meta"]["claim_title"])

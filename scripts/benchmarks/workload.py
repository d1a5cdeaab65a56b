"""Claims files and recorded committees of any size, on real evidence and with mixed outcomes."""

import csv
import json
from collections.abc import Iterator
from dataclasses import asdict
from itertools import cycle, islice
from pathlib import Path
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq

from farm.config.committees import AssessorConfig, committee_toml
from farm.engines.registry import RECORDED
from farm.inputs.reading import Claims

MEMBERS = 7
_ROWS_A_TABLE = 50_000


def write_workload(
    claims: Claims, size: int, folder: Path, *, suffix: str = ".jsonl", members: int = MEMBERS
) -> tuple[Path, Path]:
    """A labelled claims file and a committee file."""
    file, committee, draw = folder / f"claims{suffix}", folder / "committee.toml", Random(0)
    truths = [draw.uniform(0.05, 1.15) for _ in range(size)]
    _write_rows(file, _rows(claims, truths))
    seats = [AssessorConfig(name=f"m{s}", family=f"f{s}", engine=RECORDED, path=f"{s}.jsonl") for s in range(members)]
    for seat in seats:
        with (folder / str(seat.path)).open("w") as lines:
            for at, truth in enumerate(truths):
                print(json.dumps({"id": at, "support": min(max(draw.gauss(truth, 0.2), 0), 1)}), file=lines)
    committee.write_text(committee_toml(seats))
    return file, committee


def _rows(claims: Claims, truths: list[float]) -> Iterator[dict[str, object]]:
    """Each passage is numbered, so that the store cannot share any."""
    contents = cycle(row.content for row in claims.rows if row.content)
    for at, (truth, content) in enumerate(zip(truths, contents, strict=False)):
        evidence = [asdict(passage) | {"text": f"{passage.text} ({at})"} for passage in content.snapshot.passages]
        yield {"claim": content.claim, "evidence": evidence, "label": truth > 0.6}


def _write_rows(path: Path, rows: Iterator[dict[str, object]]) -> None:
    if path.suffix == ".parquet":
        # With Arrow's default row groups, as other tools write it: a million rows make one.
        tables = map(pa.Table.from_pylist, iter(lambda: list(islice(rows, _ROWS_A_TABLE)), []))
        pq.write_table(pa.concat_tables(tables), path)
        return
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            sheet = csv.writer(file)
            sheet.writerow(["claim", "evidence", "label"])
            sheet.writerows((row["claim"], json.dumps(row["evidence"]), row["label"]) for row in rows)
        else:
            file.writelines(json.dumps(row) + "\n" for row in rows)

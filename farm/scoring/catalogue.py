"""What `astral score` can be given: a file, a public benchmark's name, or a cohort's."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from random import Random

from evidence_store.snapshot import Snapshot
from farm.errors import InputError
from farm.evidence.pins.store import Pins
from farm.home import astral_home
from farm.inputs.detection import Hints
from farm.inputs.downloads import BENCHMARKS, download
from farm.inputs.files.opening import STANDARD_INPUT
from farm.inputs.formats import Format
from farm.inputs.reading import Claims, read_claims
from farm.inputs.rows import Content, Row
from farm.progress import Reporter
from farm.scoring.paper.cohorts import code_patches, log_audits, multi_source
from farm.scoring.paper.cohorts.cve import cve_cohort

# Each generator, with the paper's size and number of topics.
COHORTS = {
    "multi-source": (multi_source.make, 100, 5),
    "code-patches": (code_patches.make, 60, 6),
    "log-audits": (log_audits.make, 50, 5),
}


def generate(name: str, seed: int) -> Claims:
    """Half of each topic's claims are supported, by construction."""
    make, size, topics = COHORTS[name]
    draw, rows = Random(f"{name}/{seed}"), []
    for index in range(size):
        supported = index // topics % 2 == 0
        claim, passages = make(draw, index, supported)
        content = Content(claim, Snapshot(tuple(passages)), "supported" if supported else "refuted")
        rows.append(Row(str(index), f"item {index + 1}", content))
    return Claims(name, Format.CLAIMS, tuple(rows))


def open_source(names: Sequence[str], hints: Hints, seed: int, pins: Pins, reporter: Reporter) -> Claims:
    """Several names are the shards of one split. A file of that name comes before a benchmark of that name."""
    source, is_named = names[0], names[0] in (*BENCHMARKS, "cve", *COHORTS)
    if source == STANDARD_INPUT or Path(source).is_file() or (Path(source).is_dir() and not is_named):
        return read_claims(list(map(Path, names)), hints, pins)
    if source == "cve":
        return cve_cohort(pins, seed, reporter)
    if source in COHORTS:
        return generate(source, seed)
    if source in BENCHMARKS:
        return replace(read_claims(download(source, astral_home(), reporter), Hints(Format(source))), name=source)
    raise InputError(f"{source} is neither a file nor one of: {', '.join([*BENCHMARKS, 'cve', *COHORTS])}")

"""Times indexing and search, each at two sizes in one run.

    python -m scripts.benchmarks.documents index [OTHER_CHECKOUT]
    python -m scripts.benchmarks.documents search

The text is made up, of English words at their natural frequencies. For `search` the passages' vectors are made up too.
"""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import docx
import numpy as np
import psutil
from fpdf import FPDF
from spellchecker import SpellChecker

from farm.config.policies import load_policy
from farm.evidence.collection import Collection
from farm.evidence.embedding import embedder_for
from farm.evidence.indexing import Indexed
from farm.extraction.passages import Part
from farm.inputs.detection import Hints
from farm.inputs.reading import given_claims
from farm.progress import Quiet

WORDS, COUNTS = map(np.array, zip(*sorted(SpellChecker().word_frequency.items()), strict=True))
SHARES = np.cumsum(COUNTS / COUNTS.sum())
RANDOM = np.random.default_rng(0)


def prose(sentences: int) -> str:
    words = WORDS[np.searchsorted(SHARES, RANDOM.random((sentences, 16)) * SHARES[-1])].tolist()
    return " ".join(" ".join(each).capitalize() + "." for each in words).encode("ascii", "ignore").decode()


def write_document(stem: Path, kind: int) -> None:
    """Of about 2,000 characters, in one of five formats."""
    title, paragraphs = prose(1)[:30], [prose(6) for _ in range(4)]
    if kind == 0:
        (pdf := FPDF()).add_page()
        pdf.set_font("Helvetica", size=10)
        pdf.multi_cell(0, 5, "\n\n".join([title, *paragraphs]))
        pdf.output(f"{stem}.pdf")
    elif kind == 1:
        (word := docx.Document()).add_heading(title)
        for paragraph in paragraphs:
            word.add_paragraph(paragraph)
        word.save(f"{stem}.docx")
    else:
        suffix, opening, joint = [(".html", "<html><h1>", "<p>"), (".md", "# ", "\n\n"), (".txt", "", "\n\n")][kind - 2]
        stem.with_suffix(suffix).write_text(opening + joint.join([title + "</h1>" * (kind == 2), *paragraphs]))


def pin(checkout: Path, folder: Path) -> str:
    before, started, peak = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic(), 0
    with TemporaryDirectory() as home:
        command, quiet = [sys.executable, "-m", "farm", "pin", str(folder)], subprocess.DEVNULL
        run = psutil.Popen(command, cwd=checkout, env=os.environ | {"ASTRAL_HOME": home}, stdout=quiet, stderr=quiet)
        while run.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(each.memory_info().rss for each in (run, *run.children())))
            time.sleep(0.2)
    assert not run.returncode
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    work = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return f"{time.monotonic() - started:.1f} s, {work:.1f} s of processor time, {peak / 2**20:,.0f} MiB in all"


def index(*others: str) -> None:
    with TemporaryDirectory() as folder:
        for count in (100, 1000):
            for number in range(len(list(Path(folder).iterdir())), count):
                write_document(Path(folder, str(number)), number % 5)
            print(f"{count:,} documents: {pin(Path.cwd(), Path(folder))}")
        for other in others:
            print(f"{count:,} documents, by {other}: {pin(Path(other), Path(folder))}")


def milliseconds(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - started)


def search() -> None:
    embedder, quiet = embedder_for(load_policy("default")), Quiet(print)
    claims = [prose(1) for _ in range(200)]
    vectors, sets = embedder.embed(claims), dict[int, Collection]()
    for megabytes in (2, 200):
        collection = sets[megabytes] = Collection(embedder)
        for number in range(10 * megabytes):
            text = prose(1300)[:100_000]
            parts = [Part(text[at : at + 600], "", "") for at in range(0, len(text), 600)]
            made_up = RANDOM.standard_normal((len(parts), vectors.shape[1]), np.float32) / vectors.shape[1] ** 0.5
            collection.add(f"{number}.txt", bytes(32), Indexed(parts, [], made_up.astype(np.float16)))
        print(f"{megabytes} MB: clustered in {milliseconds(collection.finish) / 1000:.1f} s")
    rows = [given_claims([{"claim": claim}], hints=Hints(has_documents=True)) for claim in claims]
    times = {megabytes: (list[float](), list[float]()) for megabytes in sets}
    # The sizes take turns, so that other work on the machine slows both alike.
    for at, (claim, vector, row) in enumerate(zip(claims, vectors, rows, strict=True)):
        for megabytes, its in sets.items():
            call = partial(its.supply, row, quiet) if at % 2 else partial(its.search.find, claim, vector)
            times[megabytes][at % 2].append(milliseconds(call))
    for at, name in enumerate(("The search alone", "With the claim's vector and the proofs")):
        small, large = (median(its[at]) for its in times.values())
        print(f"{name}: {small:.1f} ms in 2 MB, {large:.1f} ms in 200 MB, {large / small:.1f} times")


if __name__ == "__main__":
    index(*sys.argv[2:]) if sys.argv[1] == "index" else search()

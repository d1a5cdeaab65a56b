"""The publishers' files of the public benchmarks."""

import hashlib
import json
import os
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import pooch

from evidence_store.files import write_atomically
from farm.errors import InputError, RunError
from farm.progress import Reporter


@dataclass(frozen=True)
class Benchmark:
    url: str
    sha256: str | None
    """None where the file cannot be fetched by a program."""
    credit: str
    members: tuple[str, ...] = ()
    """What to take out of an archive, the claims first."""
    git_blobs: Mapping[str, str] = field(default_factory=dict)
    """In place of `sha256`, for files in one folder of a repository: the id that git gives each, the claims first."""
    is_repacked: bool = False
    """Its host packs the zip file anew, and may give other bytes, so `sha256` is its `hash_of_contents`."""


BENCHMARKS = {
    "averitec": Benchmark(
        "https://raw.githubusercontent.com/MichSchli/AVeriTeC/7c62d1ec8df3fb560d6efe2b85fa191135636f81/data/dev.json",
        "499793726b4a5406780928a3d9dedc48d6dd53de778f22437d129cacdb08e300",
        "AVeriTeC, by Schlichtkrull, Guo and Vlachos (2023). CC BY-NC 4.0: non-commercial use only.",
    ),
    "climate-fever": Benchmark(
        "https://raw.githubusercontent.com/tdiggelm/climate-fever-dataset/"
        "03de61617b10a5c1935f8e08bb0e8ac1ee775356/dataset/climate-fever.jsonl",
        "8a4b9032d861be482ffb49dddfd283ffa6089e654f1e968040011882c5eb6e0b",
        "Climate-FEVER, by Diggelmann, Boyd-Graber, Bulian, Ciaramita and Leippold (2020). No licence is stated.",
    ),
    "fever": Benchmark(
        "https://huggingface.co/datasets/copenlu/fever_gold_evidence/resolve/"
        "a6b8d891d393e97a4efac791afffb2d7de5e57c6/valid.jsonl",
        "5da0ccc0ccf77f974611de13f8aac6f78c6bba6293912835099eb6029baa85d9",
        "FEVER, by Thorne, Vlachos, Christodoulopoulos and Mittal (2018), in the gold-evidence edition of "
        "Atanasova, Wright and Augenstein (2020). CC BY-SA 3.0.",
    ),
    "pubhealth": Benchmark(
        "https://drive.google.com/file/d/1eTtRs5cUlBP5dXsx-FTAlmXuB6JQi2qj/view",
        None,
        "PUBHEALTH, by Kotonya and Toni (2020). MIT; the articles are the work of their sites.",
    ),
    "scifact": Benchmark(
        "https://scifact.s3-us-west-2.amazonaws.com/release/latest/data.tar.gz",
        "11c621288d41ac144d29b13b0f8503b3820b7d6e8b1f6ff24dff335c196d76be",
        "SciFact, by Wadden, Lin, Lo, Wang, van Zuylen, Cohan and Hajishirzi (2020). "
        "Claims CC BY 4.0, abstracts ODC-By 1.0.",
        ("data/claims_dev.jsonl", "data/corpus.jsonl"),
    ),
    "ragtruth": Benchmark(
        "https://raw.githubusercontent.com/ParticleMedia/RAGTruth/c103204b9ce28d6bbad859304bf30de72b8ed8fe/dataset",
        None,
        "RAGTruth, by Niu and others (2024). MIT; its sources (MS MARCO, Yelp, CNN/DailyMail) have terms of their own, "
        "some of them non-commercial.",
        git_blobs={
            "response.jsonl": "f9ae5913fb9976684f3e13be3cd3465062db54cc",
            "source_info.jsonl": "119277774009f110aa58596b93f9512f62594a89",
        },
    ),
    "vitaminc": Benchmark(
        "https://raw.githubusercontent.com/TalSchuster/talschuster.github.io/"
        "152c9639f1e33ca295d0776b618c17884088f72f/static/vitaminc_real.zip",
        "04cce67d000a61fd83885d68924210dd08f3d0ac91fde9f5a4b0bfb768339418",
        "VitaminC, by Schuster, Fisch and Barzilay (2021): the real revisions of its test split. CC BY-SA 3.0.",
        ("vitaminc_real/test.jsonl",),
    ),
    "wice": Benchmark(
        "https://raw.githubusercontent.com/ryokamoi/wice/"
        "ddeb6c183665e2a20c5f03c5aa07f03888b9870f/data/entailment_retrieval/claim/test.jsonl",
        "4c91b9e9590cfcd8f8a0f7288b5ff315af8ade946d7bf26f50fbd671bb86dbe8",
        "WiCE, by Kamoi, Goyal, Rodriguez and Durrett (2023). Labels ODC-BY, claims CC BY-SA.",
    ),
}


def download(name: str, home: Path, reporter: Reporter) -> Path:
    """The claims of the split that is scored."""
    benchmark = BENCHMARKS[name]
    if benchmark.sha256 is None and not benchmark.git_blobs:
        raise InputError(f"{name} needs a browser: get it from {benchmark.url}, unpack it, and score its dev.tsv")
    reporter.note(benchmark.credit)
    claims = fetch(benchmark, home / "data" / name, "Fetch it yourself, and give its path.")[0]
    return _test_split(claims) if name == "ragtruth" else claims


def fetch(benchmark: Benchmark, folder: Path, remedy: str) -> list[Path]:
    """Its files, fetched once and checked against their hashes at every use."""
    pooch.get_logger().setLevel("WARNING")
    mirror = os.environ.get("ASTRAL_DATA_MIRROR")

    def retrieve(url: str, known_hash: str | None, processor: object) -> Path:
        file = url.rpartition("/")[2]
        url = f"{mirror.rstrip('/')}/{folder.name}/{file}" if mirror else url
        try:
            pooch.retrieve(url, known_hash, file, folder, processor=processor)
        except (OSError, ValueError) as error:
            raise RunError(f"cannot get {folder.name} from {url}: {error}. {remedy}") from error
        return folder / file

    if blobs := benchmark.git_blobs.items():
        return [retrieve(f"{benchmark.url}/{file}", None, partial(_check, _git_blob, blob)) for file, blob in blobs]
    if benchmark.is_repacked:
        return [retrieve(benchmark.url, None, partial(_check, hash_of_contents, benchmark.sha256))]
    unpacker = pooch.Unzip if benchmark.url.endswith(".zip") else pooch.Untar
    unpack = unpacker(list(benchmark.members), extract_dir=".") if benchmark.members else None
    file = retrieve(benchmark.url, f"sha256:{benchmark.sha256}", unpack)
    return [folder / member for member in benchmark.members] or [file]


def _check(hash_of: Callable[[Path], str], expected: str | None, file: str, *_: object) -> None:
    """For the hashes that pooch does not know."""
    with suppress(BadZipFile, zlib.error):
        if hash_of(Path(file)) == expected:
            return
    Path(file).unlink()
    raise ValueError("what came is not the publisher's file")


def _git_blob(path: Path) -> str:
    data = path.read_bytes()
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest()


def hash_of_contents(path: Path) -> str:
    hashed = hashlib.sha256()
    with ZipFile(path) as archive:
        for name in sorted(name for name in archive.namelist() if not name.endswith("/")):
            data = archive.read(name)
            hashed.update(b"%b %d\0%b" % (name.encode(), len(data), data))
    return hashed.hexdigest()


def _test_split(responses: Path) -> Path:
    """RAGTruth keeps both its splits in one file."""
    lines = [line for line in responses.read_bytes().splitlines() if json.loads(line)["split"] == "test"]
    write_atomically(path := responses.with_name("test.jsonl"), b"\n".join(lines))
    return path

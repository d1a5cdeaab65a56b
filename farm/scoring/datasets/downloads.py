"""The publishers' files of the public benchmarks."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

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
    """The claims file, fetched once and checked against its hash at every use."""
    benchmark, folder = BENCHMARKS[name], home / "data" / name
    if benchmark.sha256 is None and not benchmark.git_blobs:
        raise InputError(f"{name} needs a browser: get it from {benchmark.url}, unpack it, and score its dev.tsv")
    reporter.note(benchmark.credit)
    if benchmark.git_blobs:
        files = [_git_blob(f"{benchmark.url}/{file}", blob, folder) for file, blob in benchmark.git_blobs.items()]
        return _test_split(files[0])
    unpacker = pooch.Unzip if benchmark.url.endswith(".zip") else pooch.Untar
    unpack = unpacker(list(benchmark.members), extract_dir=".") if benchmark.members else None
    file = _retrieve(benchmark.url, f"sha256:{benchmark.sha256}", folder, unpack)
    return folder / benchmark.members[0] if benchmark.members else file


def _retrieve(url: str, known_hash: str | None, folder: Path, unpack: object = None) -> Path:
    file, mirror = url.rpartition("/")[2], os.environ.get("ASTRAL_DATA_MIRROR")
    url = f"{mirror.rstrip('/')}/{folder.name}/{file}" if mirror else url
    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(url, known_hash, file, folder, processor=unpack)
    except (OSError, ValueError) as error:
        raise RunError(
            f"cannot get {folder.name} from {url}: {error}. Fetch it yourself, and give its path."
        ) from error
    return folder / file


def _git_blob(url: str, blob: str, folder: Path) -> Path:
    data = (path := _retrieve(url, None, folder)).read_bytes()
    if hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest() != blob:
        path.unlink()
        raise RunError(f"what came for {url} is not the publisher's file. Fetch it yourself, and give its path.")
    return path


def _test_split(responses: Path) -> Path:
    """RAGTruth keeps both its splits in one file."""
    lines = [line for line in responses.read_bytes().splitlines() if json.loads(line)["split"] == "test"]
    write_atomically(path := responses.with_name("test.jsonl"), b"\n".join(lines))
    return path

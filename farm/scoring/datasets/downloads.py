"""The publishers' files of the paper's five benchmarks."""

import os
from dataclasses import dataclass
from pathlib import Path

import pooch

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
}


def download(name: str, home: Path, reporter: Reporter) -> Path:
    """The claims file, fetched once and checked against its hash at every use."""
    benchmark, folder = BENCHMARKS[name], home / "data" / name
    if benchmark.sha256 is None:
        raise InputError(f"{name} needs a browser: get it from {benchmark.url}, unpack it, and score its dev.tsv")
    file = benchmark.url.rpartition("/")[2]
    mirror = os.environ.get("ASTRAL_DATA_MIRROR")
    url = f"{mirror.rstrip('/')}/{name}/{file}" if mirror else benchmark.url
    reporter.note(benchmark.credit)
    unpack = pooch.Untar(list(benchmark.members), extract_dir=".") if benchmark.members else None
    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(url, f"sha256:{benchmark.sha256}", file, folder, processor=unpack)
    except (OSError, ValueError) as error:
        raise RunError(f"cannot get {name} from {url}: {error}. Fetch it yourself, and give its path.") from error
    return folder / (benchmark.members[0] if benchmark.members else file)

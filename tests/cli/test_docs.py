"""The commands in the docs run as they are written, with recorded members in place of models that take minutes."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

from farm.config import files
from tests.support.cli import REPOSITORY, astral, bare_policy, recorded_committee, write_committee
from tests.support.web import completion, serving

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/**/*.md")), REPOSITORY / "CHANGELOG.md"]
# These take real models or never end, and have tests of their own.
ELSEWHERE = ("astral doctor averitec", "astral bench", "astral review", "astral score averitec", "astral serve")
MEMBERS = ("granite", "smollm3", "olmo-2-1b", "deberta-large")


def code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def name_of(page):
    return str(page.relative_to(REPOSITORY))


def shell_lines(page, program):
    blocks = code_blocks(page, "sh")
    return [line for block in blocks for line in block.replace("\\\n", "").splitlines() if line.startswith(program)]


@pytest.fixture(autouse=True)
def checkout(home, monkeypatch):
    for folder in ("examples", "configs"):
        shutil.copytree(REPOSITORY / folder, folder)
    claims = [json.loads(line) for path in Path("examples").rglob("claims.jsonl") for line in path.open()]
    votes = {row["id"]: [0.9 if row["label"] == "supported" else 0.1] * 4 for row in claims}
    others = dict.fromkeys(("17", "returns", "warranty", "colours"), [0.9] * 4)
    text = recorded_committee(votes | others, "hired.toml").read_text().replace('path = "', f'path = "{Path.cwd()}/')
    for name, members in {"small": MEMBERS, "paper": MEMBERS, "light": ("facebook/bart-large-mnli", *"abc")}.items():
        Path(f"configs/committees/{name}.toml").write_text(
            re.sub(r'"m(\d)"', lambda it, its=members: f'"{its[int(it[1])]}"', text)
        )
    monkeypatch.setattr(files, "SHIPPED", Path("configs").absolute())
    Path("hours.html").write_text("<html><body><p>The shop opens at nine, and shuts at five.</p></body></html>")


@pytest.mark.parametrize("page", [page for page in PAGES if shell_lines(page, "astral ")], ids=name_of)
def test_its_commands_work(page):
    for line in shell_lines(page, "astral "):
        command, _, target = line.partition("#")[0].strip().partition(" > ")
        words = shlex.split(command)[1:]
        arguments = [each for word in words for each in (sorted(Path().glob(word)) if "*" in word else [word])]
        result = astral(*arguments, *["--help"] * line.startswith(ELSEWHERE))
        assert result.status == 0, (line, result.err)
        if target:
            Path(target).write_text(result.out)


@pytest.mark.parametrize(
    ("page", "printed"),
    [
        ("python.md", "accepted The frame is covered for ten years. handbook.pdf, page 3\nTrue"),
        ("merging.md", '{"fields":{"currency":"EUR","total":12.5},"trace":[]}'),
    ],
)
def test_its_python_works(page, printed, capsys):
    bare_policy(path="configs/policies/default.toml")
    with serving(lambda _: completion({"Yes": 0.9, "No": 0.1})) as endpoint:
        seat = {"name": "m", "family": "f", "engine": "openai", "url": endpoint.url, "model": "m"}
        write_committee([seat], "configs/committees/small.toml")
        [code] = code_blocks(REPOSITORY / "docs" / page, "python")
        exec(code, {})
    assert capsys.readouterr().out.strip() == printed


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_its_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        path = page.parent / target if target else page
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else []
        assert path.exists(), target
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]

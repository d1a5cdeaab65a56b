import json
import shlex
import shutil
from pathlib import Path

from tests.support.cli import REPOSITORY, astral, recorded_committee


def test_the_commands_of_the_readmes_tour_work():
    """With recorded members in place of the default committee, whose models take minutes."""
    shutil.copytree(REPOSITORY / "examples", "examples")
    claims = [json.loads(line) for line in Path("examples/claims.jsonl").read_text().splitlines()]
    recorded_committee({row["id"]: [0.9 if row["label"] == "supported" else 0.1] * 4 for row in claims})
    tour = (REPOSITORY / "README.md").read_text().split("```")[3].splitlines()[1:]
    assert (len(claims), len(tour)) == (12, 6)
    for line in tour:
        command, _, target = line.partition(" > ")
        _, *arguments = shlex.split(command)
        seated = ["--committee", "committee.toml"] if arguments[0] in ("verify", "score") else []
        result = astral(*arguments, *seated)
        assert result.status == 0, (line, result.err)
        if target:
            Path(target).write_text(result.out)

"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from farm.inputs.formats import Format

DEFAULT_SEED = 42

RunFolder = Annotated[Path, Argument(metavar="RUN", help="A run folder.")]
FormatName = Annotated[Format | None, Option("--format", help="The file's format. Its columns tell by default.")]
CommitteeName = Annotated[
    str | None,
    Option(
        metavar="NAME|TOML",
        help="small (the default), light, paper, checkers, large or a file.",
    ),
]
PolicyName = Annotated[str, Option(metavar="NAME|TOML", help="default, paper or a file.")]
Limit = Annotated[int | None, Option(min=1, metavar="N", help="Take a seeded random sample of N claims.")]
Seed = Annotated[int, Option(metavar="N", help="The seed of every random choice.")]
Out = Annotated[Path | None, Option(metavar="RUN", help="The run folder. By default, one under ./runs.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON line for each claim.")]
AllowedHosts = Annotated[
    list[str] | None, Option(metavar="HOST", help="Fetch evidence from this host even if it is not public.")
]
RayAddress = Annotated[str | None, Option(metavar="ADDRESS", help="Use this Ray cluster, not a private one.")]
Evidence = Annotated[
    list[Path] | None,
    Option("--evidence", metavar="PATH", help="A document, a file of records, or a folder of them, to check against."),
]
Columns = Annotated[
    list[str] | None,
    Option("--column", metavar="FIELD=NAME", help="The column that holds the id, claim, evidence, question or label."),
]
Supported = Annotated[
    list[str] | None, Option("--supported", metavar="LABEL", help="A label that means supported. All others do not.")
]
FailUnder = Annotated[
    float | None,
    Option(metavar="SHARE", help="Exit with 3 if less than this share of the rows, from 0 to 1, is accepted."),
]
Add = Annotated[
    list[str] | None, Option("--add", metavar="MODEL", help="Also seat this model: NAME, NAME@REVISION or a folder.")
]
Drop = Annotated[list[str] | None, Option("--drop", metavar="MEMBER", help="Leave this member out.")]
Replace = Annotated[
    list[str] | None, Option("--replace", metavar="MEMBER=MODEL", help="Give a member's seat to this model.")
]

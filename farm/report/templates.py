"""Fills in the HTML templates. Every page is one file, which loads nothing else."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from evidence_store.files import atomic_file
from farm.runs.decision import Decision
from farm.runs.plain import MEANINGS, TITLES, unread_in_words

ASSETS = Path(__file__).with_name("assets")


def write_page(path: Path, parts: Iterable[bytes]) -> None:
    with atomic_file(path) as file:
        file.writelines(parts)


def rendered(template: Path, script: str = "", **values: Any) -> Iterator[bytes]:
    """The page's policy lets no script run but `script`."""
    loader = FileSystemLoader([template.parent, ASSETS])
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    templates.filters["number"] = "{:,}".format
    templates.globals.update(Decision=Decision, TITLES=TITLES, MEANINGS=MEANINGS, unread_in_words=unread_in_words)
    allowed = b64encode(sha256(script.encode()).digest()).decode()
    parts = templates.get_template(template.name).generate(script=script, script_hash=allowed, **values)
    return (part.encode(errors="replace") for part in parts)

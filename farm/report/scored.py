"""What `astral score` or `verify --supported` leaves beside a run for its page."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from committee.codec import FormatError, describe
from evidence_store.files import write_atomically

SCORED, REPORT, PAPER_PAGE = "scored.json", "report.json", "paper.html"
Attacked = dict[str, list[str]]
"""By a row's id, its decision under each attack."""


class ScoreNotes(BaseModel, frozen=True):
    supported_labels: list[str] | None = None
    caveats: list[str] = []
    under_attack: str = ""
    """How the committee stood up to the attacks, in words."""
    attacks: dict[str, str] = {}
    """What happens in each."""
    attacked: Attacked = {}
    has_siblings: bool = False
    """The folder above has a page of several splits."""

    def write(self, folder: Path) -> None:
        write_atomically(folder / SCORED, self.model_dump_json().encode())


def read_score_notes(folder: Path) -> ScoreNotes:
    """They are empty if the run was not scored. Earlier releases kept the labels and caveats only in their report."""
    if (path := next((each for each in (folder / SCORED, folder / REPORT) if each.exists()), None)) is None:
        return ScoreNotes()
    try:
        return ScoreNotes.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise FormatError(f"{path} is damaged: {describe(error)}") from error


def notes_with_labels(folder: Path, supported: list[str] | None) -> ScoreNotes:
    """The labels are stored for later pages and comparisons, unless a score's figures rest on those that it had."""
    notes = read_score_notes(folder)
    if (folder / REPORT).exists():
        return notes.model_copy(update={"supported_labels": supported or notes.supported_labels})
    if (supported or None) != notes.supported_labels:
        (notes := ScoreNotes(supported_labels=supported or None)).write(folder)
    return notes

"""`astral review` and `rule`: a person decides, and signs with a key of their own."""

import getpass
import shlex
import signal
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from farm.cli.options import RunFolder
from farm.cli.terminal import log, results, say

if TYPE_CHECKING:
    from farm.report.scored import ScoreNotes
    from farm.runs.folder import Run

Name = Annotated[str | None, Option("--name", metavar="NAME", help="Who rules. By default, your login.")]


def review(
    folder: RunFolder,
    port: Annotated[int, Option(min=0, max=65535, metavar="P", help="By default, any free port.")] = 0,
    name: Name = None,
) -> None:
    """Serve a run's report on this machine, to accept or reject its answers in a browser."""
    from farm.coordinator.keys import ruler_key
    from farm.home import astral_home
    from farm.report.page import review_page
    from farm.report.review import ReviewServer
    from farm.runs.folder import Run
    from farm.runs.rulings import check_text, rulings_of

    run, ruler = Run.intact(folder), getpass.getuser() if name is None else name
    check_text("--name", ruler)
    # A damaged ruling is better named now than in the browser.
    rulings_of(run)
    page = review_page(run, _notes(run))
    with ReviewServer(run, page, ruler, ruler_key(astral_home()), port) as server, suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        say(results, server.address)
        say(log, f"Open that address in a browser. Rulings are signed as {ruler}, and saved at once. Ctrl-C ends it.")
        server.serve_forever()
    if rulings_of(run):
        _refresh_page(run)
        say(log, "To train on the rulings: " + shlex.join(["astral", "export", str(folder), "--labelled"]))


def rule(
    folder: RunFolder,
    claim_id: Annotated[str, Argument(metavar="ID")],
    action: Annotated[Literal["accept", "reject", "note", "undo"], Argument(metavar="accept|reject|note|undo")],
    sentence: Annotated[int | None, Option(min=1, metavar="N", help="Rule on this sentence, counted from 1.")] = None,
    reason: Annotated[str, Option("--reason", metavar="TEXT", help="Why. It is signed with the ruling.")] = "",
    name: Name = None,
) -> None:
    """Accept or reject a claim or one of its sentences, as a person. The ruling changes no verdict."""
    from farm.coordinator.keys import ruler_key
    from farm.home import astral_home
    from farm.runs import rulings
    from farm.runs.folder import Run

    run, ruler = Run.intact(folder), getpass.getuser() if name is None else name
    position = None if sentence is None else sentence - 1
    ruled = rulings.rule(run, claim_id, action, position, reason, ruler, ruler_key(astral_home()))
    _refresh_page(run)
    say(results, ruled.rulings[-1].description)
    say(results, f"{ruled.summary} The committee's decision stays {ruled.row.decision}.")


def _refresh_page(run: "Run") -> None:
    from farm.report.page import PAGE, write_run_page

    if (run.folder / PAGE).exists():
        write_run_page(run, _notes(run))


def _notes(run: "Run") -> "ScoreNotes":
    from farm.report.scored import REPORT, read_score_notes

    if not (run.folder / REPORT).exists():
        return read_score_notes(run.folder)
    # This is slow to import, and only a scored run needs it.
    from farm.scoring.pages import score_notes

    return score_notes(run.folder)

"""The entry point: the commands, and the exit status of each kind of failure."""

import io
import os
import sqlite3
import sys

from typer import Typer

from farm.cli import bench, calibrate, diversity, doctor, inspect, merge, pin, score, serve, verify
from farm.cli.terminal import log, say
from farm.errors import FarmError, RunError

app = Typer(
    help="Check claims against evidence with a committee of small models, and audit the verdicts offline.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    verify.verify,
    score.score,
    inspect.show,
    inspect.export,
    inspect.audit,
    diversity.diversity,
    calibrate.calibrate,
    pin.pin,
    serve.serve,
    serve.roster,
    serve.token,
    merge.merge,
    bench.bench,
    doctor.doctor,
):
    app.command()(command)


def main() -> None:
    # The libraries' advice on configs and sequence lengths is for programmers, not for our users.
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except Exception as error:
        from committee.codec import FormatError
        from evidence_store.store import StoreError

        if not isinstance(error, FarmError | FormatError | StoreError | OSError | sqlite3.DatabaseError):
            raise
        cause = (
            f"cannot use {error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
        )
        say(log, f"Error: {cause}", "red")
        sys.exit(getattr(error, "exit_status", RunError.exit_status))

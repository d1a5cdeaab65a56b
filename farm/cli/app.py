"""The entry point: the commands, and the exit status of each kind of failure."""

import gc
import io
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from typer import Typer

from farm.cli import (
    audit,
    bench,
    calibrate,
    compare,
    diversity,
    doctor,
    inspect,
    merge,
    pin,
    read,
    review,
    score,
    serve,
    train,
    verify,
)
from farm.cli.interrupts import interrupts_kept
from farm.cli.terminal import log, say
from farm.errors import FarmError, file_errors

_OBJECTS_BETWEEN_COLLECTIONS = 200_000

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
    audit.audit,
    review.review,
    review.rule,
    compare.compare,
    diversity.diversity,
    calibrate.calibrate,
    train.train,
    read.read,
    pin.pin,
    serve.serve,
    serve.roster,
    serve.token,
    merge.merge,
    merge.keygen,
    merge.sign,
    bench.bench,
    doctor.doctor,
):
    app.command()(command)


@contextmanager
def less_gc() -> Iterator[None]:
    """A block is many small objects and no cycles, which the garbage collector would walk again and again."""
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def main() -> None:
    # The libraries' advice on configs, sequence lengths and optional parts is for programmers, not for our users.
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    warnings.filterwarnings("ignore", "SOCKS support in urllib3")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with interrupts_kept(), less_gc(), file_errors():
            app()
    except FarmError as error:
        say(log, f"Error: {error}", "red")
        sys.exit(error.exit_status)

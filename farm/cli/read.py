"""`astral read`."""

import json
import os
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from farm.cli.terminal import log, plain, print_json, results, say
from farm.errors import InputError


def read(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Documents, or folders of them, as for --evidence.")],
    as_json: Annotated[bool, Option("--json", help="Print one JSON line for each passage.")] = False,
) -> None:
    """Print the passages that are read from documents. No model is loaded."""
    from evidence_store.unread import Unread
    from farm.evidence.listing import list_files
    from farm.evidence.loading import MOST_READERS, load_files, passages_of, unread_of
    from farm.extraction.reading import read_document
    from farm.extraction.workers import Workers

    files, count = list_files(paths), 0
    with closing(Workers()) as workers:
        load = partial(workers.run, read_document)
        for name, loaded in load_files(files, load, min(os.cpu_count() or 1, MOST_READERS)):
            if loaded is None:
                continue
            for each in [loaded] if isinstance(loaded, Unread) else unread_of(name, loaded.omissions):
                say(log, f"Not read: {each.source}: {each.reason}", "yellow")
            for passage in [] if isinstance(loaded, Unread) else passages_of(name, loaded.parts):
                count += 1
                if as_json:
                    print_json(json.dumps({"text": passage.titled, "source": passage.url}))
                else:
                    say(results, f"[{passage.url}]", "bold")
                    results.print(*map(plain, passage.titled.split("\n")), "", sep="\n", soft_wrap=True)
    if not count:
        raise InputError("no text was read")

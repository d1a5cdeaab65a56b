"""The named sets of documents that `astral serve --evidence` holds."""

import re
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from os.path import expanduser
from pathlib import Path

from farm.config.policies import PolicyFile
from farm.errors import InputError
from farm.evidence.embedding import embedder_for
from farm.evidence.watched import WatchedDocuments
from farm.home import astral_home
from farm.progress import Reporter
from farm.serving.limits import HttpError

_NAME = re.compile(r"\w[\w.-]{0,63}")


class DocumentSets:
    """A client can name a set, and never a path."""

    def __init__(self, sets: Mapping[str, WatchedDocuments]) -> None:
        self._sets, self.names = sets, list(sets)

    def named(self, name: str) -> WatchedDocuments:
        if name not in self._sets:
            held = f"It has: {', '.join(self.names)}" if self.names else "Start it with --evidence NAME=PATH"
            raise HttpError(HTTPStatus.NOT_FOUND, f"this server has no documents named `{name}`. {held}")
        return self._sets[name]


def index_sets(given: Sequence[str], policy: PolicyFile, reporter: Reporter) -> DocumentSets:
    """Each is NAME=PATH, and a name that is repeated gets all of its paths."""
    paths: dict[str, list[Path]] = {}
    for each in given:
        name, _, path = each.partition("=")
        if not (_NAME.fullmatch(name) and path):
            raise InputError(f"--evidence takes NAME=PATH, such as handbook=./documents, and not {each!r}")
        # A shell leaves a ~ after the = as it is.
        paths.setdefault(name, []).append(Path(expanduser(path)))  # noqa: PTH111
    sets = {name: WatchedDocuments(its, astral_home(), embedder_for(policy), reporter) for name, its in paths.items()}
    for name, documents in sets.items():
        reporter.note(f"Indexing {name}.")
        documents.current()
    if sets:
        # With all files in the index, the retriever would otherwise load while the first client waits.
        embedder_for(policy).embed(["Ready."])
    return DocumentSets(sets)

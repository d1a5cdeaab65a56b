"""Astral Farm from Python: open a committee, verify claims, merge branches, audit the results."""

import asyncio
import logging
import os
import re
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, is_dataclass
from functools import partial
from os import PathLike, fsdecode, fsencode
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from nacl.signing import SigningKey
from pydantic import BaseModel

from committee import audit as auditor
from committee.audit import AuditFailure
from committee.bundle import Bundle
from committee.merging.guard import MergeRecord, PartialClaim, audit_merge, merge
from committee.merging.invariants import Invariant
from committee.merging.partials import Partial, Task, sign_partial
from committee.roster import Roster
from committee.tally import Outcome, Verdict
from farm.errors import FarmError, InputError, file_errors
from farm.progress import Quiet
from farm.runs.decision import Decision

if TYPE_CHECKING:
    from farm.claims.reading import Claims
    from farm.coordinator.verifier import Verifier
    from farm.runs.verdicts import VerdictRow

__all__ = [
    "AuditFailure",
    "Bundle",
    "Committee",
    "Decision",
    "FarmError",
    "MergeRecord",
    "Outcome",
    "Partial",
    "Result",
    "Roster",
    "Sentence",
    "Task",
    "audit",
    "audit_merge",
    "check",
    "open_committee",
    "read_task",
    "sign_partial",
]
Evidence = str | PathLike[str] | Mapping[str, Any]
_LOG = logging.getLogger("astral")
_REPORTER = Quiet(lambda note: _LOG.log(logging.WARNING if note.startswith("Warning") else logging.INFO, note))
_FILE_NAME = re.compile(r"[^\s:]*\.(pdf|docx|pptx|xlsx|[ct]sv|jsonl?|md|html?|txt)|\.{0,2}/\S*|[\w.-]+/", re.IGNORECASE)
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Sentence:
    text: str
    start: int
    end: int
    decision: Decision
    outcome: Outcome
    certified: bool
    score: float | None
    quote: str | None
    source: str | None


@dataclass(frozen=True)
class Result:
    id: str
    decision: Decision
    outcome: Outcome
    certified: bool
    reason: str
    snapshot: str | None
    score: float | None
    quote: str | None
    finding: str | None
    source: str | None
    sentences: tuple[Sentence, ...]
    unheard: tuple[str, ...]
    extra: Mapping[str, Any] = field(hash=False)
    """The row's other keys."""
    _bundle: Callable[[], Bundle] = field(repr=False, compare=False)

    def bundle(self) -> Bundle:
        """It reads the claim's own block, and nothing else of the run."""
        with file_errors():
            return self._bundle()


class Committee:
    """Its models stay loaded from call to call. Any thread may call it, and calls may overlap."""

    def __init__(self, verifier: "Verifier") -> None:
        self.roster = verifier.roster
        self._verifier = verifier
        self._calls, self._is_open = 0, True
        self._change = threading.Condition()

    def verify(
        self,
        claims: Iterable[Mapping[str, Any]],
        out: str | PathLike[str] | None = None,
        allow_hosts: Collection[str] = (),
        documents: Iterable[str | PathLike[str]] = (),
    ) -> list[Result]:
        """One result for each claim, in order. The run goes to `out`, or else under the home's `runs`.

        `documents` are files and folders in which evidence is found for every claim.
        """
        hosts = [allow_hosts] if isinstance(allow_hosts, str) else _listed("allow_hosts", allow_hosts)
        place = self._default_place("python") if out is None else Path(_name("out", out))
        given, rows = [documents] if isinstance(documents, str | PathLike) else documents, list["VerdictRow"]()
        with self._in_use(), file_errors():
            run = self._verifier.verify(self._read(claims, hosts, given, keeps=True), place, rows.extend)
            run.store.index_all()
            if out is not None:
                from farm.report.page import write_run_page
                from farm.runs.folder import Run

                write_run_page(Run(run.folder))
        return [_result(row, partial(run.bundle, row)) for row in rows]

    def check(
        self, answer: str, evidence: Evidence | Iterable[Evidence], question: str | None = None, *, keep: bool = False
    ) -> Result:
        """One answer, sentence by sentence. Evidence is texts, records, and paths of documents or of folders.

        None of its text stays on disk, unless `keep` is true.
        """
        is_one = isinstance(evidence, str | PathLike | Mapping | BaseModel) or is_dataclass(evidence)
        is_one = is_one or any(hasattr(evidence, name) for name in ("page_content", "to_dict", "_asdict"))
        items: list[Any] = [evidence] if is_one else list(_listed("evidence", evidence))  # type: ignore[arg-type]
        paths, texts = [each for each in items if _is_path(each)], [each for each in items if not _is_path(each)]
        claims = [{"claim": answer, "evidence": texts, "question": question}]
        if keep:
            [result] = self.verify(claims, documents=paths)
        else:
            with self._in_use(), file_errors():
                [(row, bundle)] = self._verifier.verify_unkept(self._read(claims, (), paths, keeps=False))
            result = _result(row, lambda: bundle)
        if result.outcome is Outcome.INVALID:
            raise InputError(result.reason.removeprefix("item 1: "))
        return result

    def _read(self, claims: Iterable[Any], hosts: Iterable[str], documents: Iterable[Any], *, keeps: bool) -> "Claims":
        from farm.claims.reading import given_claims
        from farm.pins.store import Pins

        home, paths = self._verifier.home, [Path(_name("documents", each)) for each in _listed("documents", documents)]
        pins = Pins(home, [str(host) for host in hosts], _REPORTER, keeps=keeps)
        read = given_claims(map(_fields_of, _listed("claims", claims)), pins, has_documents=bool(paths))
        if not paths:
            return read
        from farm.config.policies import PolicyFile
        from farm.documents.embedding import embedder_for
        from farm.documents.recent import recent_documents

        embedder = embedder_for(PolicyFile.stored(self._verifier.policy.document))
        return recent_documents(paths, home, embedder, _REPORTER, keeps=keeps).supply(read, _REPORTER)

    def merge(
        self,
        task: Task,
        partials: Iterable[Partial | bytes | None],
        *,
        invariants: Mapping[str, Invariant] | None = None,
        fan_out_again: Callable[[MergeRecord], Any] | None = None,
        retries: int = 1,
    ) -> MergeRecord:
        """The record has either `merged` or `refusal`. After a refusal, `fan_out_again` gives a whole new input."""
        from farm.coordinator.branches import awaited
        from farm.coordinator.merging import Attester

        if not isinstance(task, Task):
            raise InputError(f"`task` must come from `read_task`, and is a {type(task).__name__}")
        attester = Attester(task, self._verifier, self._default_place("merge"))

        def attest(claims: Sequence[PartialClaim]) -> list[Bundle]:
            with self._in_use(), file_errors():
                return attester(claims)

        return merge(
            task,
            _partials(partials),
            attest,
            self.roster,
            by_value=attester.by_value,
            invariants=invariants,
            fan_out_again=(lambda record: _partials(awaited(fan_out_again(record)))) if fan_out_again else None,
            retries=retries,
        )

    def merge_results(
        self,
        task: str | PathLike[str] | Mapping[str, Any],
        results: Mapping[str, Any] | Iterable[Any],
        *,
        invariants: Mapping[str, Invariant] | None = None,
        fan_out_again: Callable[[MergeRecord], Any] | None = None,
        retries: int = 1,
    ) -> MergeRecord:
        """`merge` for a task without `branches`, and the branches' plain results. It makes the keys, and signs."""
        from farm.coordinator.branches import awaited, by_branch, signed

        named = by_branch(results)
        keys = {name: SigningKey.generate() for name in named}
        read = _read_task(task, {name: bytes(key.verify_key).hex() for name, key in keys.items()})
        again = (lambda record: signed(read, keys, awaited(fan_out_again(record)))) if fan_out_again else None
        return self.merge(read, signed(read, keys, named), invariants=invariants, fan_out_again=again, retries=retries)

    async def amerge_results(
        self,
        task: str | PathLike[str] | Mapping[str, Any],
        results: Mapping[str, Any] | Iterable[Any],
        *,
        invariants: Mapping[str, Invariant] | None = None,
        fan_out_again: Callable[[MergeRecord], Any] | None = None,
        retries: int = 1,
    ) -> MergeRecord:
        """`merge_results` on a thread. An async `fan_out_again` runs on the caller's loop."""
        from farm.coordinator.branches import awaited

        loop = asyncio.get_running_loop()
        again = (lambda record: awaited(fan_out_again(record), loop)) if fan_out_again else None
        return await asyncio.to_thread(
            self.merge_results, task, results, invariants=invariants, fan_out_again=again, retries=retries
        )

    def _default_place(self, name: str) -> Callable[[bytes], Path]:
        from farm.runs.writing import default_folder

        return lambda fingerprint: self._verifier.home / default_folder(name, fingerprint)

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        with self._change:
            if not self._is_open:
                raise InputError("this committee is closed; use it inside the `with` block that opened it")
            self._calls += 1
        try:
            yield
        finally:
            with self._change:
                self._calls -= 1
                self._change.notify_all()

    def _close(self) -> None:
        """Waits for the calls of other threads, which need the models."""
        with self._change:
            self._is_open = False
            self._change.wait_for(lambda: not self._calls)


def check(
    answer: str,
    evidence: Evidence | Iterable[Evidence],
    question: str | None = None,
    committee: str | PathLike[str] | None = None,
    policy: str | PathLike[str] = "default",
    *,
    keep: bool = False,
) -> Result:
    """`Committee.check` in one call. It loads the models anew, so for many answers use `open_committee`."""
    with open_committee(committee, policy) as opened:
        return opened.check(answer, evidence, question, keep=keep)


def read_task(source: str | PathLike[str] | Mapping[str, Any]) -> Task:
    """From a task file, or from what one would hold."""
    return _read_task(source, None)


def _read_task(source: str | PathLike[str] | Mapping[str, Any], branches: Mapping[str, str] | None) -> Task:
    from farm.coordinator import merging
    from farm.home import astral_home
    from farm.pins.store import Pins

    with file_errors():
        written = source if isinstance(source, Mapping) else Path(_name("source", source))
        return merging.read_task(written, Pins(astral_home(), (), _REPORTER), _REPORTER.note, branches)


@contextmanager
def open_committee(
    committee: str | PathLike[str] | None = None,
    policy: str | PathLike[str] = "default",
    ray_address: str | None = None,
) -> Iterator[Committee]:
    """Each is a shipped name or a file, as on the command line. Progress goes to the `astral` logger."""
    from farm.config.policies import load_policy
    from farm.coordinator.verifier import open_verifier

    name = None if committee is None else _name("committee", committee)
    with ExitStack() as held:
        # Only the opening, since an error in the caller's own block is the caller's.
        with file_errors():
            policy_file = load_policy(_name("policy", policy))
            opened = Committee(held.enter_context(open_verifier(name, policy_file, ray_address, _REPORTER)))
        held.callback(opened._close)
        yield opened


def audit(bundle: Bundle | str | bytes, roster: Roster | str | bytes) -> Verdict:
    """Each may be given as its JSON. Returns what the signatures show, or raises `AuditFailure`."""
    if not (
        isinstance(bundle, Bundle | str | bytes | bytearray) and isinstance(roster, Roster | str | bytes | bytearray)
    ):
        raise InputError("give a `Bundle` and a `Roster`, or the JSON text of each")
    parsed = bundle if isinstance(bundle, Bundle) else auditor.parse_bundle(bundle)
    return auditor.audit(parsed, roster if isinstance(roster, Roster) else Roster.from_json(roster))


def _result(row: "VerdictRow", bundle: Callable[[], Bundle]) -> Result:
    sentences = tuple(
        Sentence(
            (row.claim or "")[each["start"] : each["end"]],
            **{**each, "decision": Decision(each["decision"]), "outcome": Outcome(each["outcome"])},
        )
        for each in row.sentences or ()
    )
    basis = row.score, row.quote, row.finding, row.source, sentences, tuple(row.unheard or ())
    verdict = Decision(row.decision), Outcome(row.outcome), row.certified, row.reason, row.snapshot
    return Result(row.id, *verdict + basis, row.extra or {}, bundle)


def _is_path(evidence: Any) -> bool:
    """A string is always text, since one from a stranger must never open a file. One that names a file is a slip."""
    if (
        isinstance(evidence, str)
        and len(evidence) < 1024
        and (_FILE_NAME.fullmatch(evidence) or os.path.exists(evidence))  # noqa: PTH110
    ):
        raise InputError(f'{evidence!r} looks like a path; give `Path({evidence!r})`, or `{{"text": …}}` if it is text')
    return isinstance(evidence, PathLike)


def _name(argument: str, value: str | PathLike[str]) -> str:
    try:
        if b"\0" not in fsencode(value):
            return fsdecode(value)
    except (TypeError, UnicodeError) as error:
        raise InputError(f"`{argument}` must be a name or a path: {error}") from error
    raise InputError(f"`{argument}` holds a NUL character, which no file's name can")


def _listed(argument: str, values: Iterable[_Item]) -> Iterable[_Item]:
    """Text and mappings can be iterated too, but one that is given here was meant as a single item."""
    if isinstance(values, str | bytes | Mapping | BaseModel) or not isinstance(values, Iterable):
        raise InputError(f"`{argument}` must be a list, and is a {type(values).__name__}")
    return values


def _fields_of(claim: Any) -> Any:
    """What `dict` takes, such as a row of pandas. Anything else becomes an `invalid` row."""
    try:
        return dict(claim)
    except (TypeError, ValueError):
        return claim


def _partials(given: Iterable[Partial | bytes | None]) -> list[Partial | bytes]:
    """None stands for a branch that failed."""
    partials = list(_listed("partials", given))
    for number, each in enumerate(partials, 1):
        if not isinstance(each, Partial | bytes | None):
            raise InputError(f"partial {number} must be a `Partial` or its bytes, and is a {type(each).__name__}")
    return [each for each in partials if each is not None]

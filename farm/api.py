"""Astral Farm from Python: open a committee, verify claims, merge branches, audit the results."""

import asyncio
import logging
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from nacl.signing import SigningKey

from committee import audit as auditor
from committee.audit import AuditFailure
from committee.bundle import Bundle
from committee.merging.guard import MergeRecord, PartialClaim, audit_merge, merge
from committee.merging.invariants import Invariant
from committee.merging.partials import Partial, Task, sign_partial
from committee.roster import Roster
from committee.tally import Outcome, Verdict
from farm.arguments import Evidence, PathName, fields_of, listed, name_of, paths_and_texts, paths_of
from farm.config.policies import PolicyFile, load_policy
from farm.coordinator import merging
from farm.coordinator.branches import Results, awaited, by_branch, given_partials, signed
from farm.coordinator.verifier import Verifier, open_verifier
from farm.errors import FarmError, InputError, file_errors
from farm.evidence.embedding import embedder_for
from farm.evidence.pins.store import Pins
from farm.evidence.watched import WatchedDocuments
from farm.home import astral_home
from farm.inputs.detection import Hints
from farm.inputs.reading import Claims, answer_row, given_claims
from farm.progress import Quiet
from farm.runs.decision import Decision
from farm.runs.folder import Run
from farm.runs.results import Result, Sentence, require_valid
from farm.runs.verdicts import VerdictRow
from farm.runs.writing import default_folder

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
_LOG = logging.getLogger("astral")
_REPORTER = Quiet(lambda note: _LOG.log(logging.WARNING if note.startswith("Warning") else logging.INFO, note))
# So that a program's next call need not pin its documents again.
_recent_documents = lru_cache(maxsize=4)(WatchedDocuments)


class Committee:
    """Its models stay loaded from call to call. Any thread may call it, and calls may overlap."""

    def __init__(self, verifier: Verifier) -> None:
        self.roster = verifier.roster
        self._verifier = verifier
        self._calls, self._is_open = 0, True
        self._change = threading.Condition()

    def verify(
        self,
        claims: Iterable[Mapping[str, Any]],
        out: PathName | None = None,
        allow_hosts: Collection[str] = (),
        documents: Iterable[PathName] = (),
    ) -> list[Result]:
        """One result for each claim, in order. The run goes to `out`, or else under the home's `runs`.

        `documents` are files and folders in which evidence is found for every claim.
        """
        hosts = [allow_hosts] if isinstance(allow_hosts, str) else listed("allow_hosts", allow_hosts)
        place, rows = self._default_place("python") if out is None else Path(name_of("out", out)), list[VerdictRow]()
        with self._in_use(), file_errors():
            run = self._verifier.verify(self._read(claims, hosts, documents, keeps=True), place, rows.extend)
            run.store.index_all()
            if out is not None:
                from farm.report.page import write_run_page

                write_run_page(Run(run.folder))
        return [Result.of(row, partial(run.bundle, row)) for row in rows]

    def check(
        self, answer: str, evidence: Evidence | Iterable[Evidence], question: str | None = None, *, keep: bool = False
    ) -> Result:
        """One answer, sentence by sentence. Evidence is texts, records, and paths of documents or of folders.

        None of its text stays on disk, unless `keep` is true.
        """
        paths, texts = paths_and_texts(evidence)
        claims = [answer_row(answer, texts, question)]
        if keep:
            [result] = self.verify(claims, documents=paths)
        else:
            with self._in_use(), file_errors():
                [(row, bundle)] = self._verifier.verify_unkept(self._read(claims, (), paths, keeps=False))
            result = Result.of(row, lambda: bundle)
        require_valid(result)
        return result

    def _read(self, claims: Iterable[Any], hosts: Iterable[str], documents: Iterable[Any], *, keeps: bool) -> Claims:
        home, paths = self._verifier.home, paths_of("documents", documents)
        pins = Pins(home, [str(host) for host in hosts], _REPORTER, keeps=keeps)
        read = given_claims(map(fields_of, listed("claims", claims)), pins, Hints(has_documents=bool(paths)))
        if not paths:
            return read
        embedder = embedder_for(PolicyFile.stored(self._verifier.policy.document))
        return _recent_documents(paths, home, embedder, _REPORTER, keeps=keeps).supply(read)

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
        if not isinstance(task, Task):
            raise InputError(f"`task` must come from `read_task`, and is a {type(task).__name__}")
        attester = merging.Attester(task, self._verifier, self._default_place("merge"))

        def attest(claims: Sequence[PartialClaim]) -> list[Bundle]:
            with self._in_use(), file_errors():
                return attester(claims)

        return merge(
            task,
            given_partials(partials),
            attest,
            self.roster,
            by_value=attester.by_value,
            invariants=invariants,
            fan_out_again=(lambda record: given_partials(awaited(fan_out_again(record)))) if fan_out_again else None,
            retries=retries,
        )

    def merge_results(
        self,
        task: PathName | Mapping[str, Any],
        results: Results,
        *,
        invariants: Mapping[str, Invariant] | None = None,
        fan_out_again: Callable[[MergeRecord], Any] | None = None,
        retries: int = 1,
    ) -> MergeRecord:
        """`merge` for a task without `branches`, and the branches' plain results. It makes the keys, and signs."""
        named = by_branch(results)
        keys = {name: SigningKey.generate() for name in named}
        read = _read_task(task, {name: bytes(key.verify_key).hex() for name, key in keys.items()})
        again = (lambda record: signed(read, keys, awaited(fan_out_again(record)))) if fan_out_again else None
        return self.merge(read, signed(read, keys, named), invariants=invariants, fan_out_again=again, retries=retries)

    async def amerge_results(
        self,
        task: PathName | Mapping[str, Any],
        results: Results,
        *,
        invariants: Mapping[str, Invariant] | None = None,
        fan_out_again: Callable[[MergeRecord], Any] | None = None,
        retries: int = 1,
    ) -> MergeRecord:
        """`merge_results` on a thread. An async `fan_out_again` runs on the caller's loop."""
        loop = asyncio.get_running_loop()
        again = (lambda record: awaited(fan_out_again(record), loop)) if fan_out_again else None
        return await asyncio.to_thread(
            self.merge_results, task, results, invariants=invariants, fan_out_again=again, retries=retries
        )

    def _default_place(self, name: str) -> Callable[[bytes], Path]:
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
    committee: PathName | None = None,
    policy: PathName = "default",
    *,
    keep: bool = False,
) -> Result:
    """`Committee.check` in one call. It loads the models anew, so for many answers use `open_committee`."""
    with open_committee(committee, policy) as opened:
        return opened.check(answer, evidence, question, keep=keep)


def read_task(source: PathName | Mapping[str, Any]) -> Task:
    """From a task file, or from what one would hold."""
    return _read_task(source, None)


def _read_task(source: PathName | Mapping[str, Any], branches: Mapping[str, str] | None) -> Task:
    with file_errors():
        written = source if isinstance(source, Mapping) else Path(name_of("source", source))
        return merging.read_task(written, Pins(astral_home(), (), _REPORTER), _REPORTER.note, branches)


@contextmanager
def open_committee(
    committee: PathName | None = None,
    policy: PathName = "default",
    ray_address: str | None = None,
) -> Iterator[Committee]:
    """Each is a shipped name or a file, as on the command line. Progress goes to the `astral` logger."""
    name = None if committee is None else name_of("committee", committee)
    with ExitStack() as held:
        # Only the opening, since an error in the caller's own block is the caller's.
        with file_errors():
            policy_file = load_policy(name_of("policy", policy))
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

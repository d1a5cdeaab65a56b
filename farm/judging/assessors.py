"""A committee's assessors, one for each seat, asked together."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NoReturn, Self

from committee.events import Question
from committee.quorum import fault_bound
from evidence_store.decision import Case
from evidence_store.response import Response
from evidence_store.snapshot import Snapshot
from farm.claims.rows import Row, case_of
from farm.claims.splitting import spans_of
from farm.config.calibration import Calibration
from farm.config.committees import AssessorConfig, CommitteeConfig
from farm.config.policies import Inference
from farm.engines.registry import Source
from farm.errors import InputError
from farm.judging.assessment import Assessment
from farm.judging.base import Assessor, PromptSet, Screened, SeatQuestion, Selected
from farm.judging.recorded import open_recording
from farm.judging.runner import ModelRunner

if TYPE_CHECKING:
    from farm.judging.retrieval import Retriever
    from farm.judging.screen import Screen
    from farm.judging.sentence_reader import SentenceReader
# A part is what is tokenised at once. Its characters count once for each question, since each has its own prompt.
CLAIMS_A_PART, CHARACTERS_A_PART = 256, 8_000_000
_Prepared = dict[int, PromptSet]


class Assessors:
    """Any thread may use it, and they take turns."""

    def __init__(self, committee: CommitteeConfig, inference: Inference, runner: ModelRunner) -> None:
        self.committee, self.inference, self.runner = committee, inference, runner
        self.calibrations: Mapping[int, Calibration] = {}
        self.failed_on_probes = False
        entries = sorted(enumerate(committee.assessors), key=lambda entry: entry[1].source)
        opened = {seat: _open_assessor(config, committee, inference, runner) for seat, config in entries}
        self.seats = [opened[seat] for seat in sorted(opened)]
        self.specs = {seat: each.spec for seat, each in enumerate(self.seats) if each.spec is not None}
        runner.spare(fault_bound(len(self.seats)))
        self._screen: Screen | None = None
        if self.specs and inference.screen is not None:
            from farm.judging import screen

            self._screen = screen.Screen(inference.screen, runner.devices)
            runner.host(self._screen.model)
        self._retriever: Retriever | None = None
        if self.specs and inference.grounding is not None:
            from farm.judging import retrieval

            self._retriever = retrieval.Retriever(inference.grounding, runner.devices)
            runner.host(self._retriever.model)
        self._sentences: SentenceReader | None = None
        if self.specs and inference.sentences is not None:
            from farm.judging import screen, sentence_reader

            tagger = screen.TokenTagger(inference.sentences, runner.devices)
            self._sentences = sentence_reader.SentenceReader(tagger, runner.infer, self.specs)
            runner.host(tagger.model)
        self._turn = threading.RLock()

    def calibrated(self, calibrations: Mapping[int, Calibration]) -> Self:
        """The same assessors, whose answers are placed by these calibrations."""
        view = copy(self)
        view.calibrations, view.failed_on_probes = calibrations, self.runner.has_failures
        return view

    def pinned(self) -> list[AssessorConfig]:
        """Entries that seat the same models, with the calibrations in use, from any folder."""
        return [
            each.pinned().model_copy(update={"calibration": self.calibrations.get(seat, each.config.calibration)})
            for seat, each in enumerate(self.seats)
        ]

    def cases_of(self, row: Row, policy_hash: bytes) -> tuple[Case, ...]:
        """What the committee is given for a row: nothing, its claim, or one case for each sentence."""
        if (whole := case_of(row, policy_hash)) is None or (content := row.content) is None:
            return ()
        if self.inference.sentences is None or not self._may_split or whole.defect(policy_hash) or whole.forged:
            return (whole,)
        spans = spans_of(content.claim)
        if len(spans) == 1 and not (content.question or content.checks_all):
            return (whole,)
        cases = whole.in_sentences(Response(content.claim, spans, content.question, content.checks_all))
        return cases if any(seat.reads_sentences(cases[0]) for seat in self.seats) else (whole,)

    @cached_property
    def _may_split(self) -> bool:
        return any(seat.reads_sentences(None) for seat in self.seats)

    def load_groups(self) -> list[set[int]]:
        """The seats whose models are loaded together, with those that need no loading among the first."""
        with self._turn:
            later = self.runner.load_groups[1:]
        groups = [{seat for seat, spec in self.specs.items() if spec in group} for group in later]
        return [set(range(len(self.seats))).difference(*groups), *groups]

    def prepare_evidence(self, cases: Sequence[Case]) -> None:
        """Fills the cache with the helpers' work, for where they too must take turns."""
        if self._sentences is not None:
            with self._turn:
                self._sentences.tag(cases)
        self.screen([case.snapshot for case in cases])

    def screen(self, snapshots: Sequence[Snapshot]) -> dict[bytes, Screened]:
        """By root. Every member screens alike, so the members of one process share that work."""
        screened: dict[bytes, Screened] = {}
        if self._screen is not None:
            with self._turn:
                for part in _parts(snapshots, range(len(snapshots))):
                    screened |= self._screen.set_aside([snapshots[at] for at in part], self.runner.infer)
        return screened

    def select(self, questions: Sequence[Question], screened: Mapping[bytes, Screened]) -> list[Selected]:
        """The windows for each question. The members of one process share this work too."""
        selected: list[Selected] = [()] * len(questions)
        if self._retriever is not None:
            with self._turn:
                for part in _parts([each.case.snapshot for each in questions], range(len(questions))):
                    found = self._retriever.select([questions[at] for at in part], screened, self.runner.infer)
                    for at, windows in zip(part, found, strict=True):
                        selected[at] = windows
        return selected

    def assess(self, asked: Sequence[SeatQuestion]) -> list[Assessment]:
        with self._turn:
            return self._weigh(asked) if self._sentences is None else self._sentences.assess(asked, self._weigh)

    def _weigh(self, asked: Sequence[SeatQuestion]) -> list[Assessment]:
        snapshots = [each.question.case.snapshot for each in asked]
        screened = self.screen(list({snapshot.root: snapshot for snapshot in snapshots}.values()))
        whole = {seat for seat, each in enumerate(self.seats) if each.triages_on_all_evidence}
        selected = self.select([replace(q, passage=None) if seat in whole else q for seat, q, _ in asked], screened)

        def prepare(part: list[int]) -> _Prepared:
            return {
                at: self.seats[seat].prepare(question, variant, screened.get(snapshots[at].root, ()), selected[at])
                for at in part
                for seat, question, variant in [asked[at]]
            }

        parts = _parts(snapshots, range(len(asked)))
        if len(groups := self.load_groups()) > 1:
            # Models that take turns would otherwise load again for each part.
            by_group = ([at for at, each in enumerate(asked) if each.seat in seats] for seats in groups)
            parts = [part for positions in by_group for part in _parts(snapshots, positions)]
        found: dict[int, Assessment] = {}
        with self._turn:
            for prepared in _one_ahead(prepare, parts):
                judgments = self.runner.infer(job for prompts in prepared.values() for job in prompts.jobs)
                for at, prompts in prepared.items():
                    prepared[at] = self.seats[asked[at].seat].follow_up(
                        prompts, [judgments[j.key] for j in prompts.jobs]
                    )
                judgments |= self.runner.infer(
                    j for its in prepared.values() for j in its.jobs if j.key not in judgments
                )
                for at, prompts in prepared.items():
                    seat = asked[at].seat
                    raw = self.seats[seat].conclude(prompts, [judgments[job.key] for job in prompts.jobs])
                    calibration = self.calibrations.get(seat)
                    found[at] = raw if calibration is None else raw.calibrated(prompts.question, calibration)
        return [found[at] for at in range(len(asked))]


class _ServedAssessor(Assessor):
    """A member on another operator's server. It signs its own votes, and shows no judgments."""

    def prepare(self, *_: object) -> NoReturn:
        name = self.config.name
        raise InputError(f"{name} is served from elsewhere, and this command needs every member's own judgments")

    def conclude(self, *_: object) -> NoReturn:
        self.prepare()


def _open_assessor(
    config: AssessorConfig, committee: CommitteeConfig, inference: Inference, runner: ModelRunner
) -> Assessor:
    """Models bring in torch, which a committee of recordings does without."""
    match config.source:
        case Source.RECORDING:
            return open_recording(config, committee.folder)
        case Source.SERVER:
            return _ServedAssessor(config)
        case Source.ENDPOINT:
            from farm.judging.endpoints import EndpointAssessor

            return EndpointAssessor(config, inference, runner)
        case Source.LOCAL:
            from farm.judging.models import LocalAssessor

            return LocalAssessor(config, committee.folder, inference, runner)


def _parts(snapshots: Sequence[Snapshot], positions: Sequence[int]) -> list[list[int]]:
    """Divides the positions, and keeps together those that have the same evidence."""
    by_evidence: dict[bytes, list[int]] = {}
    for at in positions:
        by_evidence.setdefault(snapshots[at].root, []).append(at)
    parts: list[list[int]] = []
    claims_left = room = 0
    for alike in by_evidence.values():
        size, claims_left = sum(snapshots[alike[0]].lengths), claims_left - 1
        for at in alike:
            if claims_left < 0 or room < size:
                parts.append([])
                claims_left, room = CLAIMS_A_PART - 1, CHARACTERS_A_PART
            parts[-1].append(at)
            room -= size
    return parts


def _one_ahead(prepare: Callable[[list[int]], _Prepared], parts: list[list[int]]) -> Iterator[_Prepared]:
    """The next part is tokenised while the models work on this one."""
    if not parts:
        return
    with ThreadPoolExecutor(1) as thread:
        ready = prepare(parts[0])
        for part in parts[1:]:
            coming = thread.submit(prepare, part)
            yield ready
            ready = coming.result()
        yield ready

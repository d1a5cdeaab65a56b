"""A committee's assessors, one for each seat, asked together."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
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
from farm.judging.assertions import to_tag
from farm.judging.assessment import ENGINE_FAILED, NO_CLAIM, OTHER_SPLIT, Assessment
from farm.judging.base import Assessor, PromptSet, Screened, SeatQuestion
from farm.judging.recorded import open_recording
from farm.judging.runner import ModelRunner
from farm.judging.segments import Evidence, segments_of
from farm.judging.task import Task, has_thought

if TYPE_CHECKING:
    from farm.judging.retrieval import Retriever
    from farm.judging.screen import Screen, TokenTagger
# A part is what is tokenised at once. Its characters count once for each question, since each has its own prompt.
CLAIMS_A_PART, CHARACTERS_A_PART = 256, 8_000_000
_RANKED_AT_ONCE = 32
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
        self._tagger: TokenTagger | None = None
        self._with_heads = {seat for seat, spec in self.specs.items() if spec.adapter is not None}
        if len(self._with_heads) < len(self.specs) and inference.sentences is not None:
            from farm.judging import screen

            self._tagger = screen.TokenTagger(inference.sentences, runner.devices)
            runner.host(self._tagger.model)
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
        with self._turn:
            self._tagged(cases)
            asked = [SeatQuestion(seat, Question(case)) for case in cases for seat in self.specs]
            self._tasks(asked, self.screen([case.snapshot for case in cases]))

    def screen(self, snapshots: Sequence[Snapshot]) -> dict[bytes, Screened]:
        """By root. Every member screens alike, so the members of one process share that work."""
        screened: dict[bytes, Screened] = {}
        if self._screen is not None:
            with self._turn:
                for part in _parts(snapshots, range(len(snapshots))):
                    screened |= self._screen.set_aside([snapshots[at] for at in part], self.runner.infer)
        return screened

    def assess(self, asked: Sequence[SeatQuestion]) -> list[Assessment]:
        with self._turn:
            known = self._unweighed(asked) if self.specs and self.inference.sentences else [None] * len(asked)
            weighed = iter(self._weigh([each for each, it in zip(asked, known, strict=True) if it is None]))
        return [it or next(weighed) for it in known]

    def _unweighed(self, asked: Sequence[SeatQuestion]) -> list[Assessment | None]:
        """A member checks how the text was cut, and leaves a thought unchecked, or what the tagger finds empty."""
        tagged = self._tagged([each.question.case for each in asked if each.seat not in self._with_heads])

        def answer(seat: int, case: Case) -> Assessment | None:
            if seat not in self.specs and case.response is None:
                return None
            if spans_of(case.text) != (case.response.sentences if case.response else (case.span,)):
                return OTHER_SPLIT
            if case.position == 0 and has_thought(case):
                return NO_CLAIM
            return None if seat in self._with_heads else tagged.get(case.decision.hash)

        return [answer(seat, question.case) for seat, question, _ in asked]

    def _tagged(self, cases: Sequence[Case]) -> dict[bytes, Assessment]:
        """By decision. One token that looks like part of a claim is enough to have a sentence checked."""
        if self._tagger is None:
            return {}
        distinct = {case.decision.hash: case for case in cases}.values()
        texts = {case.decision.hash: case.decision.claim.strip() for case in to_tag(distinct)}
        tags = self._tagger.tag(texts.values(), self.runner.infer)
        return {
            key: Assessment.silent(f"{ENGINE_FAILED}: {it}") if isinstance(it, str) else NO_CLAIM
            for key, text in texts.items()
            if isinstance(it := tags[text], str) or it.logprobs[0] <= 0
        }

    def _tasks(self, asked: Sequence[SeatQuestion], screened: Mapping[bytes, Screened]) -> list[Task | None]:
        """All the questions about one row, from every member of this process, share one."""
        if self._retriever is None:
            return [None] * len(asked)
        segments, tasks, found = dict[bytes, Evidence](), dict[object, Task](), list[Task | None]()
        for seat, question, _ in asked:
            case, root = question.case, question.case.snapshot.root
            if seat not in self.specs or isinstance(aside := screened.get(root, ()), str):
                found.append(None)
                continue
            cited = None if self.seats[seat].triages_on_all_evidence else question.passage
            if (key := (root, case.response.hash if case.response else case.text, cited)) not in tasks:
                if root not in segments:
                    segments[root] = segments_of(case.snapshot, aside)
                tasks[key] = Task.of(case, tuple(it for it in segments[root] if cited in (None, it.span.passage)))
            found.append(tasks[key])
        seated = zip(asked, found, strict=True)
        long = list({task: None for each, task in seated if task and self.seats[each.seat].is_outgrown_by(task)})
        for start in range(0, len(long), _RANKED_AT_ONCE):
            self._retriever.rank(long[start : start + _RANKED_AT_ONCE], self.runner.infer)
        return found

    def first_prompts(self, asked: Sequence[SeatQuestion]) -> list[PromptSet]:
        """What the members' models would be given for these questions. Only the screen and the retriever run."""
        with self._turn:
            return list(self._preparer(asked)(list(range(len(asked)))).values())

    def _preparer(self, asked: Sequence[SeatQuestion]) -> Callable[[list[int]], _Prepared]:
        snapshots = [each.question.case.snapshot for each in asked]
        screened = self.screen(list({snapshot.root: snapshot for snapshot in snapshots}.values()))
        tasks = self._tasks(asked, screened)

        def prepare(part: list[int]) -> _Prepared:
            return {
                at: self.seats[seat].prepare(question, variant, screened.get(snapshots[at].root, ()), tasks[at])
                for at in part
                for seat, question, variant in [asked[at]]
            }

        return prepare

    def _weigh(self, asked: Sequence[SeatQuestion]) -> list[Assessment]:
        snapshots, prepare = [each.question.case.snapshot for each in asked], self._preparer(asked)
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

"""A committee's assessors, one for each seat, asked together."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Self, TypeVar

from committee.events import Question
from committee.quorum import fault_bound
from evidence_store.decision import Case
from evidence_store.response import Response
from evidence_store.snapshot import Snapshot
from farm.config.calibration import Calibration
from farm.config.committees import AssessorConfig, CommitteeConfig
from farm.config.policies import Inference
from farm.engines.jobs import Assignment
from farm.engines.registry import Source
from farm.engines.steps import Steps, at_once, together
from farm.errors import InputError
from farm.inputs.rows import Row, case_of
from farm.judging.assessment import ENGINE_FAILED, NO_CLAIM, OTHER_SPLIT, Assessment, Variant
from farm.judging.base import Assessor, Judge, PromptSet, Screened, SeatQuestion
from farm.judging.helpers.shared import Helpers
from farm.judging.loop import fill_cache, in_flight, result_of
from farm.judging.reading.assignments import assignment_of
from farm.judging.reading.task import has_thought
from farm.judging.runner import ModelRunner
from farm.judging.seats.model_assessor import ModelAssessor
from farm.judging.seats.recorded import open_recording
from farm.progress import Workload
from farm.text.splitting import spans_of

_CLAIMS_A_PIECE = 256
# About what a usual context holds. Longer evidence is ranked and cut, and takes a member no longer.
_MOST_CHARACTERS_READ = 16_000
_Answer = TypeVar("_Answer")
_Read = Callable[[int, list[Assignment]], Steps[Sequence[Sequence[_Answer] | str]]]
"""What one seat makes of each position of each assignment."""


class Assessors(Judge):
    """Any thread may use it."""

    def __init__(self, committee: CommitteeConfig, inference: Inference, runner: ModelRunner) -> None:
        self.committee, self.inference, self.runner = committee, inference, runner
        self.calibrations: Mapping[int, Calibration] = {}
        self.failed_on_probes = False
        entries = sorted(enumerate(committee.assessors), key=lambda entry: entry[1].source)
        opened = {seat: _open_assessor(config, committee, inference, runner) for seat, config in entries}
        self.seats = [opened[seat] for seat in sorted(opened)]
        self.with_models = {seat: each for seat, each in enumerate(self.seats) if isinstance(each, ModelAssessor)}
        self.specs = {seat: each.spec for seat, each in self.with_models.items()}
        runner.spare(fault_bound(len(self.seats)))
        self._with_heads = {seat for seat, spec in self.specs.items() if spec.adapter is not None}
        self._helpers = Helpers(inference, self.specs.values(), runner)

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
        later = self.runner.load_groups[1:]
        groups = [{seat for seat, spec in self.specs.items() if spec in group} for group in later]
        return [set(range(len(self.seats))).difference(*groups), *groups]

    def work_in(self, rows: Iterable[Row]) -> float:
        contents = (row.content for row in rows if row.content) if self.specs else ()
        return sum(self.work_on(content.snapshot, content.claim) for content in contents)

    def work_on(self, snapshot: Snapshot, text: str) -> float:
        """What it takes for every member to read this row."""
        size = _size((passage.text for passage in snapshot.passages), text)
        return size * sum(each.parameters for each in self.with_models.values())

    def assess(self, asked: Sequence[SeatQuestion]) -> list[Assessment]:
        """Any number of questions. Those on the same evidence stay together."""
        by_evidence: defaultdict[bytes, list[int]] = defaultdict(list)
        work = 0.0
        for at, (seat, question, _) in enumerate(asked):
            by_evidence[(case := question.case).snapshot.root].append(at)
            if seat in self.with_models:
                size = _size((passage.text for passage in case.snapshot.passages), case.text)
                sentences = len(case.response.sentences) if case.response else 1
                work += self.with_models[seat].parameters * size / sentences
        pieces: list[list[int]] = [[]]
        for alike in by_evidence.values():
            pieces += [[]] if len(pieces[-1]) >= _CLAIMS_A_PIECE * len(self.seats) else []
            pieces[-1] += alike

        def steps() -> Iterable[Steps[list[Assessment]]]:
            return (self.asking([asked[at] for at in piece], counts_triage=True) for piece in pieces)

        found: dict[int, Assessment] = {}
        with Workload(self.runner.reporter, work) as workload:
            fill_cache(steps, self.runner, workload)
            for piece, answers in zip(pieces, list(in_flight(steps(), self.runner, workload)), strict=True):
                found.update(zip(piece, answers, strict=True))
        return [found[at] for at in range(len(asked))]

    def asking(self, asked: Sequence[SeatQuestion], *, counts_triage: bool = False) -> Steps[list[Assessment]]:
        """A run cannot foresee its triage, so by default that counts for nothing in the progress."""
        known = yield from self._unweighed(asked)
        for at, (seat, question, variant) in enumerate(asked):
            if known[at] is None and seat not in self.specs:
                raw = self.seats[seat].recall(question, variant)
                known[at] = raw.calibrated(question.passage, self.calibrations.get(seat))

        def weigh(seat: int, assignments: list[Assignment]) -> Steps[Sequence[Sequence[Assessment] | str]]:
            assessor = self.with_models[seat]
            work = [assessor.parameters * _share(it) * (it.cited is None or counts_triage) for it in assignments]
            return assessor.weigh(assignments, work, self.calibrations.get(seat))

        left = [at for at, it in enumerate(known) if it is None]
        answers, screened = yield from self._by_row([asked[at] for at in left], weigh)
        for at, answer in zip(left, answers, strict=True):
            question = asked[at].question
            spans = screened.get(question.case.snapshot.root, ()) if question.passage is None else ()
            if isinstance(answer, str) or isinstance(spans, str):
                known[at] = Assessment.silent(f"{ENGINE_FAILED}: {answer}")
            else:
                known[at] = answer.setting_aside(spans)
        return list(filter(None, known))

    def first_prompts(self, asked: Sequence[SeatQuestion]) -> list[PromptSet]:
        """What the members' models would be given for these questions. Only the screen and the retriever run."""

        def render(seat: int, assignments: list[Assignment]) -> Steps[Sequence[Sequence[PromptSet] | str]]:
            return at_once(list(map(self.with_models[seat].reader.first_prompts, assignments)))

        found, _ = result_of(self._by_row(asked, render), self.runner)
        return [PromptSet(each.question) if isinstance(it, str) else it for each, it in zip(asked, found, strict=True)]

    def _unweighed(self, asked: Sequence[SeatQuestion]) -> Steps[list[Assessment | None]]:
        """A member checks how the text was cut, and leaves a thought unchecked, or what the tagger finds empty."""
        if not (self.specs and self.inference.sentences):
            return [None] * len(asked)
        cases = {each.question.case.decision.hash: each.question.case for each in asked}
        plain = {key: it for key, case in cases.items() if (it := _without_reading(case))}
        tagged = yield from self._helpers.tagged(cases.values())

        def answer(seat: int, case: Case) -> Assessment | None:
            if seat not in self.specs and case.response is None:
                return None
            key = case.decision.hash
            return plain.get(key) or (None if seat in self._with_heads else tagged.get(key))

        return [answer(seat, question.case) for seat, question, _ in asked]

    def _by_row(
        self, asked: Sequence[SeatQuestion], read: _Read[_Answer]
    ) -> Steps[tuple[list[_Answer | str], dict[bytes, Screened]]]:
        """Each question's answer or failure, and what the screen found. A member gets one assignment for each row.

        In triage it gets one for each sentence, so that the cache holds them whichever others had a counter.
        """
        screened = yield from self._helpers.screened(each.question.case.snapshot for each in asked)
        rows: defaultdict[tuple[int, bytes, bytes, int | None], list[int]] = defaultdict(list)
        for at, (seat, question, _) in enumerate(asked):
            case, cited = question.case, question.passage
            text = case.response.hash if case.response and cited is None else case.decision.hash
            rows[seat, case.snapshot.root, text, cited].append(at)
        found: dict[int, _Answer | str] = {}
        waiting: defaultdict[int, list[tuple[Assignment, list[int]]]] = defaultdict(list)
        made: dict[object, Assignment] = {}
        for (seat, root, text, cited), places in rows.items():
            if isinstance(spans := screened.get(root, ()), str):
                found |= dict.fromkeys(places, spans)
                continue
            positions = tuple(sorted({asked[at].question.case.position for at in places}))
            is_narrowed = cited is not None and not self.with_models[seat].triages_on_all_evidence
            if (key := (root, text, cited, positions, is_narrowed)) not in made:
                made[key] = assignment_of(asked[places[0]].question, positions, spans, is_narrowed=is_narrowed)
            waiting[seat].append((made[key], places))
        while waiting:
            answers = yield from together(read(seat, [it for it, _ in its]) for seat, its in waiting.items())
            too_long = []
            for (seat, its), its_answers in zip(waiting.items(), answers, strict=True):
                for (assignment, places), answer in zip(its, its_answers, strict=True):
                    if isinstance(answer, str):
                        found |= dict.fromkeys(places, answer)
                    elif answer:
                        by_position = dict(zip(assignment.positions, answer, strict=True))
                        found |= {at: by_position[asked[at].question.case.position] for at in places}
                    else:
                        too_long.append((seat, assignment, places))
            ranked = yield from self._helpers.ranked([assignment for _, assignment, _ in too_long])
            waiting = defaultdict(list)
            for (seat, _, places), it in zip(too_long, ranked, strict=True):
                if isinstance(it, str):
                    found |= dict.fromkeys(places, it)
                else:
                    waiting[seat].append((it, places))
        return [found[at] for at in range(len(asked))], screened


def _without_reading(case: Case) -> Assessment | None:
    if spans_of(case.text) != (case.response.sentences if case.response else (case.span,)):
        return OTHER_SPLIT
    return NO_CLAIM if case.position == 0 and has_thought(case) else None


def _size(passages: Iterable[str], text: str) -> int:
    return min(sum(map(len, passages)), _MOST_CHARACTERS_READ) + len(text)


def _share(assignment: Assignment) -> float:
    """Of its row's size."""
    return _size(assignment.passages, assignment.text) * len(assignment.positions) / (len(assignment.sentences) or 1)


class _ServedAssessor(Assessor):
    """A member on another operator's server. It signs its own votes, and shows no judgments."""

    def recall(self, question: Question, variant: Variant) -> Assessment:
        name = self.config.name
        raise InputError(f"{name} is served from elsewhere, and this command needs every member's own judgments")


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
            from farm.judging.seats.endpoints import EndpointAssessor

            return EndpointAssessor(config, inference, runner)
        case Source.LOCAL:
            from farm.judging.seats.local_assessor import LocalAssessor

            runner.host((local := LocalAssessor(config, committee.folder, inference, runner.devices)).model)
            return local

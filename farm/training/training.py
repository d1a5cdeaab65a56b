"""Trains a committee: collects each member's states, fits its head, and then fits the curves and the quorum."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, product
from pathlib import Path
from tempfile import TemporaryDirectory

import safetensors.torch
import torch

from committee.events import Question
from evidence_store.files import write_atomically
from evidence_store.hashing import hash_bytes
from farm.cluster.hardware import main_memory
from farm.config.calibration import claim_mark
from farm.config.committees import AssessorConfig, CommitteeConfig, committee_toml
from farm.config.policies import PolicyFile
from farm.engines.base import CLASSES, QUOTES, Judgment
from farm.engines.jobs import TimedJudgment
from farm.engines.registry import AUTO, Source
from farm.errors import InputError
from farm.inputs.labelled import LabelledClaims
from farm.judging.assessors import Assessors
from farm.judging.base import PromptSet, SeatQuestion
from farm.judging.heads import HeadCard
from farm.judging.labelled import Key, LabelledAssessments
from farm.judging.models import resolve_model
from farm.judging.reading.task import has_thought
from farm.judging.seating import open_assessors
from farm.progress import Reporter
from farm.training.calibration.calibrate import Calibrated, calibrate, divide
from farm.training.calibration.defaults import empty_table
from farm.training.examples import Example, example_of
from farm.training.fitting import Layer
from farm.training.states import States
from farm.training.validation import Validated, folds_of, validate

COMMITTEE, _HEADS, _STATES = "committee.toml", "heads", "states"
_DEPTH = 0.55
# A claim up to this long, such as "Yes, you can.", turns up in rows that no head learnt from.
_COMMON = 30


@dataclass(frozen=True)
class Trained:
    entries: list[AssessorConfig]
    heads: dict[int, Validated]
    """By seat."""
    calibrated: Calibrated


def train_committee(
    committee: CommitteeConfig,
    labelled: Sequence[LabelledClaims],
    policy: PolicyFile,
    new: Mapping[int, tuple[Layer, HeadCard]],
    out: Path,
    ray_address: str | None,
    reporter: Reporter,
    *,
    keeps_heads: bool = False,
) -> Trained:
    """`new` is what `new_heads` gives. With `keeps_heads`, only those are fitted."""
    if not (policy.inference.grounding and policy.inference.sentences and policy.inference.calibrated):
        raise InputError(f"the policy {policy.name} uses no heads; they need `grounding`, `sentences` and `calibrated`")
    if (out / COMMITTEE).exists() and not (out / _STATES).is_dir():
        raise InputError(f"{out / COMMITTEE} was not written by `astral train`; choose another --out")
    rows = [(row, supported, each.claims.name) for each in labelled for row, supported in each]
    halves, examples = divide(labelled, None, 0), [example_of(*row) for row in rows]
    folds_of(examples)
    marks = [claim_mark(row.content.claim) for row, *_ in rows if row.content and len(row.content.claim) > _COMMON]
    with TemporaryDirectory() as scratch:
        entries = [each.anchored(committee.folder) for each in committee.assessors]
        for seat, blank in new.items():
            entries[seat] = _seated(entries[seat], *blank, Path(scratch))
        (out / _STATES).mkdir(parents=True, exist_ok=True)
        with open_assessors(replace(committee, assessors=tuple(entries)), policy, ray_address, reporter) as assessors:
            table, states = empty_table(labelled, assessors, policy.committed().hash), States(out / _STATES)
            seats = [seat for seat, spec in assessors.specs.items() if spec.adapter]
            if keeps_heads:
                # A head that never saw these rows is calibrated on its own scores, as a classifier is.
                seats = [seat for seat in seats if seat in new or _has_seen(assessors, seat, marks)]
            asked = _first_prompts(assessors, table, seats)
            states.collect((job for its in asked.values() for it in its.values() for job in it.jobs), assessors.runner)
            heads = {}
            for seat, its in asked.items():
                if keeps_heads and seat not in new:
                    reporter.note(
                        f"{entries[seat].name} keeps its head, which has seen these rows. "
                        "So its figures and its calibration come from stand-in heads, scored on held-out rows."
                    )
                    _fit(assessors, seat, its, table, examples, states, is_new=True)
                    continue
                reporter.note(f"Fitting the head of {entries[seat].name}")
                heads[seat] = _fit(assessors, seat, its, table, examples, states, is_new=seat in new)
                if heads[seat].is_better:
                    head = assessors.runner.models[assessors.specs[seat]].head
                    assert head is not None
                    card = head.card.model_copy(update={"trained_on": " ".join(sorted(head.marks.union(marks)))})
                    entries[seat] = _seated(entries[seat], heads[seat].layer, card, out / _HEADS)
    with open_assessors(replace(committee, assessors=tuple(entries)), policy, ray_address, reporter) as assessors:
        name = ", ".join(each.claims.name for each in labelled)
        calibrated = calibrate(assessors, table, halves, name, policy.rules, None)
        entries = assessors.calibrated({seat: it.calibration for seat, it in calibrated.fits.items()}).pinned()
    write_atomically(out / COMMITTEE, committee_toml([_portable(each, out) for each in entries]).encode())
    return Trained(entries, heads, calibrated)


def _has_seen(assessors: Assessors, seat: int, marks: Sequence[str]) -> bool:
    head = assessors.runner.models[assessors.specs[seat]].head
    return head is not None and 2 * sum(mark in head.marks for mark in marks) > len(marks)


def new_heads(committee: CommitteeConfig, layers: Mapping[str, int]) -> dict[int, tuple[Layer, HeadCard]]:
    """By seat: a head of zeros for each causal member without one, and for each classifier in `layers`."""
    entries, new = committee.assessors, {}
    for seat, entry in enumerate(entries):
        if entry.source is Source.LOCAL and not (entry.adapter or entry.prompt):
            model = resolve_model(entry.model_copy(update={"engine": AUTO}), committee.folder, [main_memory()])
            if model.spec.kind == "chat" or (model.spec.kind == "nli" and entry.name in layers):
                depth = layers.get(entry.name, max(1, round(_DEPTH * model.profile.layers)))
                if depth > model.profile.layers:
                    raise InputError(f"--layers: {entry.name} has only {model.profile.layers} layers")
                zeros = Layer(torch.zeros(len(CLASSES), 2 * model.profile.width), torch.zeros(len(CLASSES)))
                new[seat] = zeros, HeadCard(revision=model.spec.revision, layers=depth)
    if unknown := layers.keys() - {entries[seat].name for seat in new}:
        raise InputError(f"--layers names {min(unknown)}, which is no causal model or classifier without a head")
    if not (new or any(entry.adapter for entry in entries)):
        raise InputError("no member is a local causal model, so none can have a head; `astral calibrate` fits the rest")
    return new


def _seated(entry: AssessorConfig, layer: Layer, card: HeadCard, folder: Path) -> AssessorConfig:
    """A file is named by its hash, so no head that a committee names is ever written over."""
    data = safetensors.torch.save(layer._asdict(), {key: str(it) for key, it in card if it is not None})
    hashed = hash_bytes(data).hex()
    write_atomically(path := folder.absolute() / f"{hashed[:16]}.safetensors", data)
    return entry.model_copy(update={"adapter": str(path), "adapter_hash": hashed, "calibration": None})


def _portable(entry: AssessorConfig, out: Path) -> AssessorConfig:
    """With a head that it kept copied beside the others, so that the folder can be moved."""
    if entry.source is Source.LOCAL and (path := Path(entry.adapter or "")).is_absolute():
        write_atomically(
            own := out.resolve() / _HEADS / f"{(entry.adapter_hash or '')[:16]}.safetensors", path.read_bytes()
        )
        entry = entry.model_copy(update={"adapter": str(own)})
    return entry.seen_from(out)


def _first_prompts(
    assessors: Assessors, table: LabelledAssessments, seats: Sequence[int]
) -> dict[int, dict[int, PromptSet]]:
    """By seat and item, for the sentences that its head reads. Those that it cannot read go into the table."""
    cases = {at: it.clean for at, it in enumerate(table.items) if it.clean.position or not has_thought(it.clean)}
    found = assessors.first_prompts([SeatQuestion(seat, Question(it)) for seat in seats for it in cases.values()])
    asked: dict[int, dict[int, PromptSet]] = {seat: {} for seat in seats}
    for (seat, item), prompts in zip(product(seats, cases), found, strict=True):
        if prompts.looks:
            asked[seat][item] = prompts
        elif prompts.unreadable:
            _enter(assessors, table, seat, item, prompts, [])
    return asked


def _enter(
    assessors: Assessors,
    table: LabelledAssessments,
    seat: int,
    item: int,
    prompts: PromptSet,
    judged: list[TimedJudgment],
) -> None:
    """What a member says of all the evidence stands for what it would say of any one passage."""
    conclude, case = assessors.with_models[seat].reader.method.conclude, prompts.question.case
    table.assessments[Key(seat, item, "clean")] = conclude(prompts, judged)
    triage = conclude(prompts._replace(question=Question(case, 0)), judged)
    table.assessments |= {Key(seat, item, "clean", at): triage for at in range(len(case.snapshot.passages))}


def _fit(
    assessors: Assessors,
    seat: int,
    asked: Mapping[int, PromptSet],
    table: LabelledAssessments,
    examples: Sequence[Example],
    states: States,
    *,
    is_new: bool,
) -> Validated:
    """It also puts the member's held-out assessments into the table, so that calibration runs no model again."""
    assessor, adapter = assessors.with_models[seat], assessors.specs[seat].adapter
    assert adapter is not None
    rows = {row: list(items) for row, items in groupby(asked, table.row_of.__getitem__)}
    if 2 * len(rows) < len(examples):
        raise InputError(
            f"{assessor.config.name} can read only {len(rows):,} of the {len(examples):,} rows. "
            "If they are in another language, list it under `languages` in its entry."
        )

    def position(item: int) -> int:
        return asked[item].question.case.position

    def state(item: int) -> torch.Tensor:
        [look] = asked[item].looks
        return states.of(look.jobs[0])[position(item) - look.positions.stop]

    read = [
        examples[row]._replace(sentences=[examples[row].sentences[position(at)] for at in its])
        for row, its in rows.items()
    ]
    start = Layer(**safetensors.torch.load(adapter.weights))
    if is_new:
        start = Layer(*map(torch.zeros_like, start))
    found = validate(read, [torch.stack(list(map(state, its))) for its in rows.values()], start, is_new=is_new)
    for (item, prompts), logprobs in zip(asked.items(), torch.cat(found.held_out).tolist(), strict=True):
        count = len(prompts.looks[0].positions)
        judged = [TimedJudgment(Judgment(tuple(logprobs) * count, quotes=(0,) * QUOTES * count), 0)]
        _enter(assessors, table, seat, item, prompts, judged)
    return found

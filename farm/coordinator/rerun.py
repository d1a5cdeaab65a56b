"""Runs a roster's models again, and finds the signed votes that they would not give."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from committee.basis import score_of
from committee.events import Question
from committee.policy import CERTAIN
from committee.roster import Roster, Seat
from committee.statements import ANSWERS, ATTESTATIONS, TRIAGE_VOTES, Finding, Kind, Statement
from evidence_store.decision import Case
from evidence_store.hashing import HASH_SIZE
from farm.cluster.connection import Cluster
from farm.config.calibration import Calibration
from farm.config.committees import AssessorConfig, CommitteeConfig, anchored_entries
from farm.config.files import shipped
from farm.config.policies import PolicyFile, current_method
from farm.engines.registry import AUTO, ENGINES, Source
from farm.errors import FarmError, InputError
from farm.home import astral_home
from farm.judging.assessment import ENGINE_FAILED, Assessment
from farm.judging.assessors import Assessors
from farm.judging.base import SeatQuestion
from farm.judging.runner import ModelRunner
from farm.progress import Reporter
from farm.training.calibration.defaults import choose_calibrations

# How far a raw probability may move between two machines, by the coarser of their precisions.
TOLERANCE: dict[str | None, float] = {"float32": 0.01, "float16": 0.05, "bfloat16": 0.05, "int8": 0.25, None: 0.25}
# Between int8 and the other precisions, a head's probability was seen to move by 0.04 at most.
_HEAD_TOLERANCE = 0.1
_CLAIMS_AT_ONCE = 1024
# In millionths. The number of threads can move the last bits of a head's own sums.
_LAST_BITS = 10
# Where so many votes come out to the last digit, the two machines compute alike, and rounding explains no other.
_ALIKE_SHARE, _ALIKE_VOTES = 0.9, 10

SignedClaim = tuple[Case, Sequence[tuple[int, Statement]]]
"""A claim, and the statements on it, each with its signer's seat."""


@dataclass
class Rerun:
    """What became of one member."""

    name: str
    obstacle: str | None = None
    tolerance: float = 0
    exact: int = 0
    """The votes that its model gives again, with the same score and grounds."""
    near: list[str] = field(default_factory=list)
    """Those that rounding on another machine could explain, each described."""
    false: list[str] = field(default_factory=list)

    @property
    def votes(self) -> int:
        return self.exact + len(self.near) + len(self.false)


def rerun(
    roster: Roster,
    policy: Mapping[str, object],
    claims: Iterable[SignedClaim],
    entries: Sequence[AssessorConfig],
    ray_address: str | None,
    reporter: Reporter,
) -> Iterator[Rerun]:
    """`claims` is read once for each member. `entries` may hold the calibrations and adapters that the roster names."""
    try:
        policy_file = PolicyFile.stored(policy)
    except ValueError as error:
        raise InputError("its policy does not say how models are asked, so none can be run again") from error
    known = [*entries, *anchored_entries(shipped("committees"))]
    # An empty cache, since the one in this home could be what lied.
    with TemporaryDirectory() as cache, closing(Cluster(astral_home(), ray_address)) as cluster:
        for at, seat in enumerate(roster.members):
            found = Rerun(seat.name)
            with closing(ModelRunner(Path(cache), cluster, reporter)) as runner:
                try:
                    if policy_file.inference.grounding and policy.get("method") != current_method():
                        raise InputError("another release judged it by another method; run the audit with that release")
                    assessors = _seated(seat, known, policy_file, runner, reporter)
                    found.tolerance = max(
                        TOLERANCE.get(it, 0.25) for it in (seat.precision, assessors.specs[0].precision)
                    )
                    if assessors.specs[0].adapter is not None:
                        found.tolerance = min(found.tolerance, _HEAD_TOLERANCE)
                    _compare(at, iter(claims), assessors, found)
                    is_alike = found.exact >= max(_ALIKE_VOTES, _ALIKE_SHARE * found.votes)
                    if is_alike and seat.precision == assessors.specs[0].precision == "int8":
                        found.tolerance, found.false, found.near = 0, found.false + found.near, []
                except FarmError as error:
                    found.obstacle = str(error)
                if runner.loads:
                    runner.actors.unload()
            yield found


def _seated(
    seat: Seat, known: Sequence[AssessorConfig], policy: PolicyFile, runner: ModelRunner, reporter: Reporter
) -> Assessors:
    source = ENGINES[seat.engine].source if seat.engine in ENGINES else None
    if source not in (Source.LOCAL, Source.SERVER) or not (seat.model and seat.revision):
        raise InputError("the roster pins no model that can be run here")
    # A folder's revision is the hash of its files, and is compared below.
    places = (*(it.model or "" for it in known if it.name == seat.name), seat.model)
    is_folder = len(seat.revision) == 2 * HASH_SIZE
    model = next((str(Path(it).resolve()) for it in places if is_folder and it and Path(it).is_dir()), seat.model)
    adapter = next((it.adapter for it in known if seat.adapter and it.adapter_hash == seat.adapter.hex()), None)
    curves = (it.calibration for it in known if it.calibration and it.calibration.hash == seat.calibration)
    described: dict[str, Any] = {
        "model": model,
        "revision": None if Path(model).is_absolute() else seat.revision,
        "engine": seat.engine if all(seat.engine in device.engines for device in runner.devices) else AUTO,
        "precision": seat.precision,
        "context": seat.context,
        "adapter": adapter,
        "calibration": next(curves, None),
    }
    try:
        entry = AssessorConfig(name=seat.name, family=seat.family, **described, **json.loads(seat.settings or "{}"))
    except (ValueError, TypeError) as error:
        raise InputError("the roster gives it settings that this release does not know") from error
    assessors = Assessors(CommitteeConfig(seat.name, (entry,), Path.cwd()), policy.inference, runner)
    spec = assessors.specs[0]
    if (spec.revision, spec.adapter and spec.adapter.hash) != (seat.revision, seat.adapter):
        raise InputError("its model or adapter is not here as the roster pins it; give its entry with --committee")
    calibrations = choose_calibrations(assessors, policy, reporter)
    if (calibrations[0].hash if calibrations else None) != seat.calibration:
        raise InputError("its calibration is not here as the roster pins it; give its entry with --committee")
    return assessors.calibrated(calibrations)


def _compare(seat: int, claims: Iterator[SignedClaim], assessors: Assessors, found: Rerun) -> None:
    while some := list(islice(claims, _CLAIMS_AT_ONCE)):
        # A filer sustains its own counter without asking its model.
        signed = [
            (case, said)
            for case, statements in some
            for signer, said in statements
            if signer == seat and (said.kind in ANSWERS or (said.kind in TRIAGE_VOTES and said.filer != seat))
        ]
        asked = [SeatQuestion(0, Question(case, None if it.filer is None else it.passage)) for case, it in signed]
        for (case, said), again in zip(signed, assessors.assess(asked), strict=True):
            if (again.silence or "").startswith(ENGINE_FAILED):
                raise InputError(again.silence)
            if gives_exactly(said, again):
                found.exact += 1
                continue
            score = f" at {score_of(said) / CERTAIN:.2f}" if said.kind in ATTESTATIONS else ""
            now = "no vote" if again.probability is None else f"{again.probability:.2f}"
            if said.grounds and again.opinion and said.grounds != again.opinion.grounds:
                now += ", on other grounds"
            is_near = could_give(said, again, assessors.calibrations.get(0), found.tolerance)
            (found.near if is_near else found.false).append(
                f"on {case.id} it signed {said.kind}{score}, and its model gives {now}"
            )


def gives_exactly(said: Statement, again: Assessment) -> bool:
    if said.kind in (Kind.ABSTAIN, Kind.UNCHECKED):
        return again.unreadable == (said.grounds.finding if said.grounds else Finding.NO_CLAIM)
    if (opinion := again.opinion) is None:
        return False
    if said.kind in TRIAGE_VOTES:
        return opinion.yes == (said.kind is Kind.COUNTER_SUSTAIN)
    signed = said.kind is not Kind.FAIL, said.passage, said.set_aside, said.grounds
    is_same = signed == (opinion.yes, opinion.passage, opinion.set_aside, opinion.grounds)
    return is_same and abs((said.confidence or 0) - opinion.confidence) <= _LAST_BITS


def could_give(said: Statement, again: Assessment, calibration: Calibration | None, tolerance: float) -> bool:
    """On a machine that rounds otherwise."""
    if said.kind is Kind.UNCHECKED or again.unreadable is Finding.NO_CLAIM:
        return again.emptiness is not None and abs(again.emptiness) <= tolerance
    if (opinion := again.opinion) is None or said.kind is Kind.ABSTAIN:
        return False
    probability = (opinion.confidence if opinion.yes else CERTAIN - opinion.confidence) / CERTAIN
    reach = [probability - tolerance, probability + tolerance]
    if (findings := again.findings) is not None and again.support is not None:
        # A calibration can make a step of a small change, so the raw figures are moved too.
        for step in (-tolerance, tolerance):
            moved = findings._replace(contradiction=findings.contradiction - step)
            reach.append(
                Assessment.grounded(min(1, max(0, again.support + step)), moved, (), calibration).probability or 0
            )
    if said.kind in TRIAGE_VOTES:
        return max(reach) >= 0.5 if said.kind is Kind.COUNTER_SUSTAIN else min(reach) < 0.5
    return min(reach) <= score_of(said) / CERTAIN <= max(reach)

"""A whole committee at work in `astral score`, against its devices' matrix rate, the CPU's votes, and bare vLLM."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import cycle, islice

from evidence_store.snapshot import Snapshot
from farm.bench.matrix import matrix_rate
from farm.bench.peers import on_engine
from farm.bench.ratios import Ratio, Times, alone, cold_home, measured
from farm.cluster.hardware import Device
from farm.cluster.placement import plan
from farm.config.committees import AssessorConfig, CommitteeConfig
from farm.config.policies import load_policy
from farm.coordinator.verifier import open_verifier
from farm.engines.base import ModelSpec, Text
from farm.engines.registry import REFERENCE, Source
from farm.inputs.reading import Claims
from farm.inputs.rows import Row
from farm.judging.models import fast_precision, resolve_model
from farm.judging.reading.asking import Asking, askings
from farm.judging.table import CLEAN_ATTESTATION
from farm.progress import Reporter
from farm.scoring.attacks import Settings
from farm.scoring.score import score
from farm.scoring.splits import drawn, make_splits
from farm.text.splitting import spans_of

LEAST_SAME_VOTES = 0.9
"""Rounding turns only the votes that lie at a threshold, though in a small sample two of those are 6%."""
# A CPU takes seconds for each.
_ROWS_ON_THE_CPU = 32
_ROWS_FOR_EACH_TO_WARM_UP = 8

Reporting = Callable[[], AbstractContextManager[Reporter]]


@dataclass(frozen=True)
class _Scored:
    rows: tuple[Row, ...]
    times: Times
    operations: int
    """Those of the members' linear layers."""
    specs: dict[str, ModelSpec]
    votes: dict[tuple[str, str, int | None], tuple[str | None, float | None]]
    """The label and the probability, by member, row and sentence."""


class CommitteeBench:
    """The rows are scored once, and each comparison uses that run."""

    def __init__(
        self, committee: CommitteeConfig, devices: list[Device], claims: Claims, size: int, reporting: Reporting
    ) -> None:
        self._committee, self._devices, self._reporting = committee, devices, reporting
        rows = _numbered(claims, size + 1 + size // _ROWS_FOR_EACH_TO_WARM_UP)
        self._claims, self._warm_up = replace(claims, rows=rows[:size]), replace(claims, rows=rows[size:])

    @cached_property
    def _placed(self) -> _Scored:
        return alone(_score, self._committee, self._claims, self._warm_up, self._reporting)

    def against_matrix_rate(self) -> Iterator[Ratio]:
        device, precision = self._devices[0], fast_precision("chat", self._devices)
        best = alone(matrix_rate, device.kind, precision, device.cores) * len(self._devices)
        placed, seconds = self._placed, self._placed.times.elapsed
        engines = Counter(f"{spec.engine} in {spec.precision}" for spec in placed.specs.values())
        note = f"{len(placed.rows):,} rows at {len(placed.rows) / seconds:.3g} a second; "
        note += ", ".join(f"{count} on {name}" for name, count in engines.items())
        against = f"{precision} matrix products on {len(self._devices)} × {device.name}"
        yield Ratio("astral score", against, placed.operations / seconds / 1e12, best / 1e12, "TFLOP/s", note)

    def against_the_cpu(self) -> Iterator[Ratio]:
        """Nothing for a member that runs on the CPU's `torch` engine anyway."""
        placed, is_cpu = self._placed, self._devices[0].kind == "cpu"
        names = [name for name, spec in placed.specs.items() if not (is_cpu and spec.engine == REFERENCE)]
        if not names:
            return
        entries = tuple(map(partial(_on_torch, placed.specs), self._committee.assessors))
        claims = replace(self._claims, rows=placed.rows[:_ROWS_ON_THE_CPU])
        expected = alone(_score_without_gpus, replace(self._committee, assessors=entries), claims, self._reporting)
        for name in names:
            pairs = [(placed.votes.get(key, (None, None)), it) for key, it in expected.votes.items() if key[0] == name]
            same = sum(found[0] == wanted[0] for found, wanted in pairs)
            gaps = (abs(one - other) for (_, one), (_, other) in pairs if one is not None and other is not None)
            what = f"{name}: the same votes on {placed.specs[name].engine} in {placed.specs[name].precision}"
            against = f"the CPU's torch in {expected.specs[name].precision}"
            yield Ratio(what, against, same, len(pairs), "votes", f"a probability moved by {max(gaps, default=0):.3f}")

    def against_vllm(self) -> Iterator[Ratio]:
        """Nothing unless a member runs on vLLM. The other members, the screen and the protocol count only as ours."""
        placed, names = self._placed, {name for name, spec in self._placed.specs.items() if spec.engine == "vllm"}
        if not (bare := [self._on_bare_vllm(each) for each in self._committee.assessors if each.name in names]):
            return
        elapsed, processor = map(sum, zip(*bare, strict=True))
        ours, theirs = (len(placed.rows) / it for it in (placed.times.elapsed, elapsed / len(self._devices)))
        note = f"{processor / placed.times.processor:.2f} by the processor's time" * (self._devices[0].kind == "cpu")
        yield Ratio("astral score", "bare vLLM, a prompt for each sentence", ours, theirs, "rows a second", note)

    def _on_bare_vllm(self, entry: AssessorConfig) -> Times:
        """The whole model on one device, with its prefix cache, and with every prompt tokenised beforehand."""
        model = resolve_model(entry, self._committee.folder, self._devices, adapted=False)
        asking, _ = askings(model, load_policy("default").inference)
        texts = [text for row in self._placed.rows for text in _for_each_sentence(asking, row) if asking.fits(text)]
        budget = plan([model.footprint], self._devices[:1])[0].slots[0].budget
        return alone(on_engine, model.spec, budget, model.tokenizer.prompts(texts, with_cuts=False), asking.readout)[1]


def _numbered(claims: Claims, size: int) -> tuple[Row, ...]:
    """Each passage begins with its row's number, so that no row gains from another, and a short file can repeat."""

    def numbered(at: int, row: Row) -> Row:
        assert row.content is not None
        passages = tuple(replace(each, text=f"({at}) {each.text}") for each in row.content.snapshot.passages)
        return replace(row, id=str(at), content=replace(row.content, snapshot=Snapshot(passages)))

    return tuple(numbered(*each) for each in enumerate(islice(cycle(claims.rows), size)))


def _for_each_sentence(asking: Asking, row: Row) -> Iterator[Text]:
    assert row.content is not None
    evidence, claim = "\n".join(each.text for each in row.content.snapshot.passages), row.content.claim
    return (asking.text(evidence, claim[start:end]) for start, end in spans_of(claim))


def _on_torch(local: dict[str, ModelSpec], entry: AssessorConfig) -> AssessorConfig:
    return entry.model_copy(update={"engine": REFERENCE}) if entry.name in local else entry


def _score(committee: CommitteeConfig, claims: Claims, warm_up: Claims | None, reporting: Reporting) -> _Scored:
    """All of `astral score --attacks none` after its models have loaded, with an empty cache."""
    policy = load_policy("default")
    [split] = make_splits([claims], policy.committed())
    with reporting() as reporter, cold_home() as home, open_verifier(committee, policy, None, reporter) as verifier:
        assessors, runner = verifier.assessors, verifier.assessors.runner
        if warm_up is not None:
            runner.warm()
            verifier.verify(warm_up, home / "warm")
        split, before = drawn(split, assessors, None, 0), Counter(runner.actors.tokens)
        (_, [scored]), times = measured(partial(score, [split], verifier, Settings(attacks=()), home / "run"))
        read = ((runner.models[spec], tokens) for spec, tokens in (runner.actors.tokens - before).items())
        local = (seat for seat, entry in enumerate(committee.assessors) if entry.source is Source.LOCAL)
        judged = scored.run.judgments(CLEAN_ATTESTATION)
        return _Scored(
            tuple(split.claims.rows),
            times,
            sum(2 * model.profile.active_parameters * tokens for model, tokens in read if not model.is_helper),
            {committee.assessors[seat].name: assessors.specs[seat] for seat in local},
            {(row.assessor, row.id, row.sentence): (row.label, row.probability) for row in judged},
        )


def _score_without_gpus(committee: CommitteeConfig, claims: Claims, reporting: Reporting) -> _Scored:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    return _score(committee, claims, None, reporting)

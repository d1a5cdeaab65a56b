"""Claims with known answers: a user's labelled files, or the built-in probes."""

from collections.abc import Sequence
from pathlib import Path

from committee.policy import Policy
from farm.claims.reading import Claims, read_claims
from farm.judging.labelled import LabelledAssessments
from farm.scoring.attacks import Settings
from farm.scoring.splits import Split, make_splits

PROBES = "the built-in, model-labelled probes"


def read_probes() -> Claims:
    return read_claims(Path(__file__).with_name("probes.jsonl"))


def known_splits(sources: Sequence[Claims], policy: Policy, limit: int | None = None, seed: int = 0) -> list[Split]:
    return make_splits(sources, policy, Settings(attacks=(), seed=seed), limit)


def answers_for(splits: Sequence[Split]) -> LabelledAssessments:
    return LabelledAssessments([item for split in splits for item in split.items])

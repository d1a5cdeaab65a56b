"""Opens the assessors of a committee."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from committee.quorum import attestation_range, fault_bound, quorum_size
from farm.cluster.connection import Cluster
from farm.cluster.hardware import GIB
from farm.cluster.placement import plan
from farm.config.committees import CommitteeConfig, load_committee
from farm.config.policies import PolicyFile
from farm.config.swapping import Swaps
from farm.engines.registry import Source
from farm.errors import InputError
from farm.home import astral_home
from farm.judging.assessors import Assessors
from farm.judging.preflight import preflight
from farm.judging.runner import ModelRunner
from farm.progress import Reporter

DEFAULT_COMMITTEE = "small"
# What the committee `light` takes with its helpers, on any device.
LIGHT_MEMORY = 14 * GIB


def choose_committee(
    name: str | None, cluster: Cluster, reporter: Reporter, swaps: Swaps | None = None
) -> CommitteeConfig:
    committee = (swaps or Swaps()).applied_to(load_committee(name or DEFAULT_COMMITTEE))
    n = len(committee.assessors)
    reporter.note(f"Committee {committee.name}: n = {n}, f = {fault_bound(n)}, quorum {quorum_size(n)}.")
    if restricted := [assessor.name for assessor in committee.assessors if assessor.non_commercial]:
        reporter.note(f"Licensed for non-commercial use only: {', '.join(restricted)}.")
    if any(assessor.source is Source.LOCAL for assessor in committee.assessors):
        preflight(committee, cluster.devices, reporter, is_named=name is not None)
    return committee


@contextmanager
def open_assessors(
    chosen: CommitteeConfig | str | None,
    policy: PolicyFile,
    ray_address: str | None,
    reporter: Reporter,
    swaps: Swaps | None = None,
) -> Iterator[Assessors]:
    """They are not calibrated yet. No model loads until one is asked something that the cache does not hold."""
    home = astral_home()
    with closing(Cluster(home, ray_address)) as cluster, closing(ModelRunner(home, cluster, reporter)) as runner:
        committee = (
            chosen if isinstance(chosen, CommitteeConfig) else choose_committee(chosen, cluster, reporter, swaps)
        )
        allowed = attestation_range(len(committee.assessors))
        if policy.rules.k is not None and policy.rules.k not in allowed:
            raise InputError(f"k is {policy.rules.k}, but this committee needs k from {allowed[0]} to {allowed[-1]}")
        yield Assessors(committee, policy.inference, runner)
        reporter.note(f"Inferred {runner.inferred:,} prompts and loaded {runner.loads} models.")


def refuse_turns(assessors: Assessors) -> None:
    """A server whose models take turns would start them all again for every request."""
    if len(groups := assessors.load_groups()) < 2:
        return
    runner, names = assessors.runner, [each.name for each in assessors.committee.assessors]
    members = sorted(assessors.specs, key=lambda seat: runner.models[assessors.specs[seat]].footprint.weight_bytes)
    helpers = [model.footprint for model in runner.models.values() if model.is_helper]

    def fit(seats: Sequence[int]) -> bool:
        models = {runner.models[assessors.specs[seat]].footprint: None for seat in seats}
        return len(plan([*helpers, *models], runner.devices)) == 1

    count = next((count for count in range(len(members) - 1, 0, -1) if fit(members[:count])), 0)
    remedy = f"A committee of {', '.join(names[seat] for seat in sorted(members[:count]))} fits." if count else ""
    if assessors.committee.name != "light" and sum(device.free for device in runner.devices) >= LIGHT_MEMORY:
        remedy += " The committee `light` fits too." if count else "The committee `light` fits."
    raise InputError(
        f"these models do not fit in memory together, and would take {len(groups)} turns for every request. "
        + (remedy or "Free some memory, or serve a smaller model.")
    )

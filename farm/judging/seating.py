"""Chooses a committee for the machine if none is named, and opens its assessors."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from committee.quorum import attestation_range, fault_bound, quorum_size
from farm.cluster.connection import Cluster
from farm.cluster.hardware import GIB, Device
from farm.config.committees import CommitteeConfig, load_committee
from farm.config.policies import PolicyFile
from farm.errors import InputError
from farm.home import astral_home
from farm.judging.assessors import Assessors
from farm.judging.runner import ModelRunner
from farm.progress import Reporter

# Phi-3.5, the largest of the seven, needs a card of the 16 GB class to itself.
PAPER_GPU_MEMORY = 14 * GIB


def default_committee(devices: Sequence[Device]) -> tuple[str, str]:
    """The committee's name, and the reason."""
    for device in devices:
        if device.kind == "cuda" and device.free >= PAPER_GPU_MEMORY:
            return "paper", f"{device.name} has {device.free / GIB:.0f} GiB free"
    return "small", f"no GPU has {PAPER_GPU_MEMORY // GIB} GiB free"


def choose_committee(name: str | None, cluster: Cluster, reporter: Reporter) -> CommitteeConfig:
    why = ""
    if name is None:
        name, reason = default_committee(cluster.devices)
        why = f", since {reason}"
    committee = load_committee(name)
    n = len(committee.assessors)
    reporter.note(f"Committee {committee.name}{why}: n = {n}, f = {fault_bound(n)}, quorum {quorum_size(n)}.")
    if restricted := [assessor.name for assessor in committee.assessors if assessor.non_commercial]:
        reporter.note(f"Licensed for non-commercial use only: {', '.join(restricted)}.")
    return committee


@contextmanager
def open_assessors(
    chosen: CommitteeConfig | str | None, policy: PolicyFile, ray_address: str | None, reporter: Reporter
) -> Iterator[Assessors]:
    """They are not calibrated yet. No model loads until one is asked something that the cache does not hold."""
    home = astral_home()
    with closing(Cluster(home, ray_address)) as cluster, closing(ModelRunner(home, cluster, reporter)) as runner:
        committee = chosen if isinstance(chosen, CommitteeConfig) else choose_committee(chosen, cluster, reporter)
        allowed = attestation_range(len(committee.assessors))
        if policy.rules.k is not None and policy.rules.k not in allowed:
            raise InputError(f"k is {policy.rules.k}, but this committee needs k from {allowed[0]} to {allowed[-1]}")
        yield Assessors(committee, policy.inference, runner)
        reporter.note(f"Inferred {runner.inferred:,} prompts and loaded {runner.loads} models.")

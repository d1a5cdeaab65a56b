"""Opens a committee under a policy, choosing one for the machine if none is named."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from committee.quorum import attestation_range, fault_bound, quorum_size
from farm.calibration.defaults import choose_calibrations
from farm.cluster.connection import Cluster
from farm.cluster.hardware import GIB, Device
from farm.config.committees import CommitteeConfig, load_committee
from farm.config.policies import PolicyFile
from farm.errors import InputError
from farm.home import astral_home
from farm.judging.assessors import Assessors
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
def open_panel(
    chosen: CommitteeConfig | str | None,
    policy: PolicyFile,
    ray_address: str | None,
    reporter: Reporter,
    *,
    raw: bool = False,
    served: bool = False,
) -> Iterator[Assessors]:
    """A `raw` panel gives its assessors' probabilities uncalibrated. `served` allows members elsewhere."""
    with closing(Cluster(astral_home(), ray_address)) as cluster:
        committee = chosen if isinstance(chosen, CommitteeConfig) else choose_committee(chosen, cluster, reporter)
        if not served and (hired := [each.name for each in committee.assessors if each.engine == "served"]):
            raise InputError(
                f"{hired[0]} is served from elsewhere, and this command needs every member's own judgments"
            )
        allowed = attestation_range(len(committee.assessors))
        if policy.rules.k is not None and policy.rules.k not in allowed:
            raise InputError(f"k is {policy.rules.k}, but this committee needs k from {allowed[0]} to {allowed[-1]}")
        with closing(Assessors(committee, policy.inference, cluster, reporter)) as panel:
            if policy.inference.calibrated and not raw:
                panel.calibrations = choose_calibrations(panel, policy.committed(), reporter)
            yield panel
            reporter.note(f"Inferred {panel.inferred:,} prompts and loaded {panel.loads} models.")

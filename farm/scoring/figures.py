"""What report.json holds. A field that was never set is left out of the file, and None is written as null."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from committee.codec import FormatError, describe
from committee.policy import Rules
from evidence_store.files import write_atomically
from farm.errors import InputError
from farm.report.intervals import Interval
from farm.report.scored import REPORT
from farm.scoring.attacks import Settings

REPORT_VERSION = 1
Share = float | None
"""None where there were no trials."""
T = TypeVar("T")


class Figures(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def set_fields(self) -> dict[str, Any]:
        """To make a model that has these fields and more."""
        return {name: value for name, value in self if name in self.model_fields_set}

    def as_json(self, format_name: str, version: int) -> str:
        fields = self.model_dump(mode="json", exclude_unset=True, by_alias=True)
        return json.dumps({"format": format_name, "version": version} | fields, indent=2)


class Estimate(Figures):
    hits: int
    trials: int
    clopper_pearson: Interval
    bootstrap: Interval


class Measures(Figures, Generic[T]):
    """What is measured of a method. The mappings are by attack, with `pooled` for A1 to A4 together."""

    scsr: T | None = None
    coverage: T | None = None
    accuracy: T | None = None
    true_accept: T | None = None
    false_accept: T | None = None
    disputed: T | None = None
    asr: Mapping[str, T | None] = {}
    true_accept_attacked: Mapping[str, T | None] = {}
    disputed_attacked: Mapping[str, T | None] = {}
    certified: T | None = None
    counter_filing: T | None = None
    crqc: T | None = None
    counter_filing_attacked: Mapping[str, T | None] = {}
    crqc_attacked: Mapping[str, T | None] = {}


class Shares(Measures[float]):
    pass


class Estimates(Measures[Estimate]):
    pass


class MethodFigures(Shares):
    intervals: Estimates = Estimates()
    backends: Mapping[str, Shares] = {}
    """For `single-model`: each model in every seat."""
    tokens_per_decision: float
    seconds_per_decision: float


class ByLabel(Figures):
    supported: int
    unsupported: int


class TriageEffects(Figures):
    """The claims with a SemQC and a counter, by how triage left them."""

    accepted: ByLabel
    disputed: ByLabel


class ScenarioFigures(Shares):
    byzantine: list[str]
    screened: float
    triage: TriageEffects


class Bound(Figures):
    """The terms of the paper's equations 4 and 5."""

    k_h: int
    subsets: int
    epsilon: float
    rho: float | None
    rho_is_exact: bool
    q: float
    p_ch: Share
    delta: float
    reversion: float
    delta_joint: float
    observed: float
    observed_interval: Interval


class ErrorRates(Figures):
    error: float
    false_accept: Share
    false_reject: Share
    false_accept_injected: Share
    silent: float
    replies: int
    parse_failure: Share


class Published(Figures):
    claims: int
    methods: Mapping[str, Shares]


class UnusableRow(Figures):
    id: str
    where: str
    reason: str | None


class NamedRules(Rules):
    name: str


class Report(Figures):
    split: str
    claims: int
    supported: int
    supported_labels: list[str] | None = None
    unusable: list[UnusableRow]
    trained_on: int = 0
    """How many rows were left out, since a member learnt from them."""
    committee: str
    policy: NamedRules
    settings: Settings
    published: Published | None
    methods: Mapping[str, MethodFigures]
    scenarios: Mapping[str, ScenarioFigures]
    bound: Mapping[str, Bound]
    assessors: Mapping[str, ErrorRates]
    error_correlation: list[list[float | None]]
    caveats: list[str]


class JointReport(Figures):
    splits: Mapping[str, Report]


def write_report(folder: Path, report: Report | JointReport) -> None:
    write_atomically(folder / REPORT, report.as_json("astral-report", REPORT_VERSION).encode())


def read_report(folder: Path) -> Report:
    """That of one split."""
    if not (path := folder / REPORT).is_file():
        raise InputError(f"{folder} has no {REPORT}: give a run made by `astral score`")
    try:
        fields = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError, RecursionError) as error:
        raise FormatError(f"{path} is damaged: {error}") from error
    fields.pop("format", None)
    if (version := fields.pop("version", None)) != REPORT_VERSION:
        raise FormatError(f"{path} has version {version}; this release reads version {REPORT_VERSION}")
    try:
        if "splits" not in fields:
            return Report.model_validate(fields)
        first = next(iter(JointReport.model_validate(fields).splits), "")
    except ValidationError as error:
        raise FormatError(f"{path} is damaged: {describe(error)}") from error
    raise InputError(f"{folder} holds several splits; give one, such as {folder / first}")

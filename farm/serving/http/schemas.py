"""Every request, row, reply and error, as /docs and /openapi.json describe them."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, SkipValidation

from committee.tally import Outcome
from farm.coordinator.remote.wire import MAX_BODY_BYTES
from farm.runs.decision import Decision
from farm.serving import limits

_CLAIM = {"claim": "Venus has no moons.", "evidence": ["No moon orbits Venus."]}


class _Described(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Passage(_Described):
    """One piece of evidence. The server fetches no URL."""

    text: str
    """What the models read."""
    title: str = ""
    """It is read before the text."""
    url: str = ""
    """Where the text is from. It is shown beside quotes."""


class Claim(_Described):
    """One row. Any other key comes back beside its verdict."""

    id: str | int | None = None
    """By default, the row's position."""
    claim: str
    """One claim, or a whole answer of up to 10,000 characters."""
    evidence: str | dict[str, Any] | list[str | Passage | dict[str, Any]]
    """A text, a record such as a tool's reply, or a list of up to 1,000 passages and records."""
    question: str = ""
    """What the claim answers. It helps to read the claim, and is never evidence."""


class ClaimsToVerify(_Described):
    model_config = ConfigDict(json_schema_extra={"examples": [{"claims": [{"id": "17", **_CLAIM}]}]})  # type: ignore[dict-item]
    claims: Annotated[list[SkipValidation[Claim]], Field(min_length=1)]
    """Up to 1,000 rows with 20,000 sentences. One that cannot be used comes back as `invalid`, with the reason."""


class ClaimToAssess(_Described):
    model_config = ConfigDict(json_schema_extra={"examples": [{"assessor": "NAME", **_CLAIM}]})  # type: ignore[dict-item]
    assessor: str
    """A name from /v1/assessors."""
    id: str = "0"
    """It is signed with the judgment."""
    claim: str
    """It is weighed whole."""
    evidence: str | dict[str, Any] | list[str | dict[str, Any]]
    """As in a row."""
    passage: int | None = Field(None, ge=0)
    """Ask instead whether this passage, counted from 0, contradicts the claim."""


class _Decided(_Described):
    decision: Decision
    """What to do with it. `review` means that a person should look, and `unchecked` that it asserts nothing."""
    outcome: Outcome
    """How the protocol ended."""
    certified: bool
    """Whether a quorum signed for the outcome. If not, a person should look."""
    score: float | None
    """From 0 to 1: how well the evidence supports it."""
    quote: str | None
    """The evidence that decided it."""
    source: str | None
    """The URL or title of the quote's passage."""


class Sentence(_Decided):
    start: int
    """Where it begins in the claim, in code points."""
    end: int
    """Where it ends."""


class Verdict(_Decided):
    id: str
    """The row's id."""
    claim: str | None
    """The row's claim, if it was usable."""
    question: str | None
    """The row's question."""
    reason: str
    """Why it ended so, in words."""
    finding: str | None
    """`supported`, `contradicted` or `silent`, where the verdict is certified."""
    sentences: list[Sentence] | None
    """The verdict on each sentence."""
    passed: list[str]
    """The members that found it supported."""
    failed: list[str]
    """Those that found it unsupported."""
    unsure: list[str]
    """Those that leaned to support, with too little confidence."""
    unheard: list[str] | None
    """Those whose vote is missing."""
    screened: bool
    """Whether members set aside text that tried to instruct them."""
    snapshot: str | None
    """The hash of its evidence."""
    block: int | None
    """The block of the run that holds it."""
    label: str | None
    """The row's label, which no member sees."""


class Verdicts(_Described):
    verdicts: list[Verdict]
    """One for each row, in order."""
    run: str
    """The run that holds their bundles."""


class Judgment(_Described):
    """A span is a passage's index, a start and an end."""

    public_key: str
    """The assessor's key, in hex."""
    policy: str
    """The hash of the policy."""
    id: str
    """As it was given."""
    claim: str
    """As it was given."""
    snapshot: str
    """The hash of the evidence."""
    triaged_passage: int | None
    """The `passage` that was given."""
    label: str | None
    """SUPPORT or REJECT; with a passage, SUSTAIN or DISMISS. It is null if the model gave no vote."""
    confidence: int | None
    """In millionths."""
    cited_passage: int | None
    """The passage that the label rests on."""
    set_aside: list[list[int]]
    """The spans that tried to instruct the model."""
    finding: str | None
    """What it found, or why it could not read the claim."""
    quote: list[int] | None
    """The span that shows the finding."""
    read: list[list[int]]
    """The spans that the model read."""


class SignedJudgment(_Described):
    judgment: Judgment
    """What the assessor found."""
    signature: str
    """Ed25519, in hex, over the deterministic CBOR of `["astral/assessment", judgment]`."""


class Assessors(_Described):
    assessors: list[dict[str, Any]]
    """Each member's seat in the roster: its name, public key, operator, family, model, revision and calibration."""
    policy: str
    """The hash of the one policy that they sign under."""


class ListedRun(_Described):
    run: str
    """Its name."""
    changed: datetime
    """When it was last written to."""
    finished: bool
    """It is false while the run goes on, and if the server was killed during it."""


class Runs(_Described):
    runs: list[ListedRun]
    """The oldest first."""


class Error(_Described):
    detail: str
    """The cause, in words."""


_ERRORS = {
    400: "The body cannot be read.",
    401: "The token is missing, wrong or revoked.",
    403: "The operator has not approved the roster, or the roster or policy is not this member's.",
    404: "This client has no such run, claim, assessor or hearing.",
    409: "The run is unfinished or was deleted, or another client has the hearing open.",
    413: f"The body has over {MAX_BODY_BYTES:,} bytes, {limits.MAX_JSON_VALUES:,} JSON keys and values, "
    f"or {limits.MAX_CLAIMS:,} claims.",
    422: "The request has the wrong shape, or its claim cannot be judged.",
    429: "This client has too much waiting. Try again after the seconds in Retry-After.",
    503: "The server could not finish. Its log says why.",
}


def errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Error, "description": _ERRORS[status]} for status in statuses}

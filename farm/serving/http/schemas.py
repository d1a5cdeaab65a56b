"""Every request, row, reply and error, as /docs and /openapi.json describe them."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, SkipValidation, model_validator

from committee.tally import Outcome
from farm.coordinator.remote.wire import MAX_BODY_BYTES
from farm.inputs.detection import Hints
from farm.inputs.files.raw import column_name
from farm.inputs.formats import Format
from farm.runs.decision import Decision
from farm.serving import limits

_EVIDENCE = ["Orders are sent within two days.", "A bicycle can be returned within 30 days of delivery."]
EXAMPLE = {
    "question": "Can I send my bicycle back?",
    "answer": "You can return a bicycle within 30 days.",
    "evidence": _EVIDENCE,
}
_CLAIM = {"claim": EXAMPLE["answer"], "evidence": _EVIDENCE}


class Described(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


def with_example(body: dict[str, Any], extra: Literal["forbid", "ignore"] = "forbid") -> ConfigDict:
    """For a request. A key that is misspelt must not go unnoticed."""
    return ConfigDict(extra=extra, json_schema_extra={"examples": [body]})


class Passage(Described):
    """One piece of evidence. The server fetches no URL."""

    text: str
    """What the models read."""
    title: str = ""
    """It is read before the text."""
    url: str = ""
    """Where the text is from. It is shown beside quotes."""


_Evidence = str | dict[str, Any] | list[str | Passage | dict[str, Any]]


class AnswerToCheck(Described):
    model_config = with_example(EXAMPLE)
    answer: str
    """A model's whole answer, or one claim, of up to 10,000 characters."""
    question: str | None = None
    """What it answers. It helps to read the answer, and is never evidence."""
    evidence: SkipValidation[_Evidence | None] = None
    """A text, a record such as a tool's reply, or a list of up to 1,000 passages and records."""
    documents: str | None = None
    """The name of a set that the server holds. The passages that bear on the answer are added to its evidence."""
    keep: bool = False
    """Keep the run, so that the verdict's bundle can be fetched. Otherwise none of the text stays on the server."""


class Claim(Described):
    """One row. It may also have the keys of ragas, deepeval or a benchmark. Any other comes back beside its verdict."""

    id: str | int | None = None
    """By default, the row's position."""
    claim: str
    """One claim, or a whole answer of up to 10,000 characters."""
    evidence: _Evidence | None = None
    """As for one answer. With `documents`, a row needs none."""
    question: str = ""
    """What the claim answers."""


class ClaimsToVerify(Described):
    model_config = with_example({"claims": [{"id": "17", **_CLAIM}]})
    claims: Annotated[list[SkipValidation[Claim]], Field(min_length=1)]
    """Up to 1,000 rows with 20,000 sentences. One that cannot be used comes back as `invalid`, with the reason."""
    documents: str | None = None
    """The name of a set that the server holds, in which evidence is found for every row."""
    format: Format | None = None
    """The rows' format. By default their keys tell."""
    columns: dict[Literal["id", "claim", "evidence", "question", "label"], str] = {}
    """For any of id, claim, evidence, question and label, the key that holds it."""

    @property
    def hints(self) -> Hints:
        return Hints(self.format, {field: column_name(key) for field, key in self.columns.items()})

    @model_validator(mode="after")
    def _no_row_names_documents(self) -> Self:
        """It would come back like any other key, and its row would be checked without them."""
        rows: list[Any] = self.claims
        keys = {column_name(key) for row in rows if isinstance(row, dict) for key in row}
        if "documents" in keys - set(self.hints.columns.values()):
            raise ValueError(
                "a row has the key `documents`. Name a set beside `claims`, "
                'or if that key holds the evidence, add "columns": {"evidence": "documents"}'
            )
        return self


class ClaimToAssess(Described):
    model_config = with_example({"assessor": "NAME", **_CLAIM})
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


class _Decided(Described):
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


class CheckedAnswer(Verdict):
    run: str | None
    """With `keep`, the run that holds its bundle."""


class Verdicts(Described):
    verdicts: list[Verdict]
    """One for each row, in order."""
    run: str
    """The run that holds their bundles."""


class Judgment(Described):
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


class SignedJudgment(Described):
    judgment: Judgment
    """What the assessor found."""
    signature: str
    """Ed25519, in hex, over the deterministic CBOR of `["astral/assessment", judgment]`."""


class Assessors(Described):
    assessors: list[dict[str, Any]]
    """Each member's seat in the roster: its name, public key, operator, family, model, revision and calibration."""
    policy: str
    """The hash of the one policy that they sign under."""


class ListedRun(Described):
    run: str
    """Its name."""
    changed: datetime
    """When it was last written to."""
    finished: bool
    """It is false while the run goes on, and if the server was killed during it."""


class Runs(Described):
    runs: list[ListedRun]
    """The oldest first."""


class Error(Described):
    detail: str
    """The cause, in words."""


_ERRORS = {
    400: "The body cannot be read.",
    401: "The token is missing, wrong or revoked.",
    403: "The operator has not approved the roster, or the roster or policy is not this member's.",
    404: "For this client there is no such run, claim, assessor, hearing or set of documents.",
    409: "The run is unfinished or was deleted, or another client has the hearing open.",
    413: f"The body has over {MAX_BODY_BYTES:,} bytes, {limits.MAX_JSON_VALUES:,} JSON keys and values, "
    f"or {limits.MAX_CLAIMS:,} claims.",
    422: "The request has an unknown key or the wrong shape, or its claim cannot be judged.",
    429: "This client has too much waiting. Try again after the seconds in Retry-After.",
    503: "The server could not finish. Its log says why.",
}


def errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Error, "description": _ERRORS[status]} for status in statuses}

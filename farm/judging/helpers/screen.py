"""Sets aside the text in evidence that addresses its reader."""

import math
from collections.abc import Iterable, Sequence

from committee.statements import Span
from evidence_store.hashing import hash_bytes
from evidence_store.snapshot import Snapshot
from farm.cluster.hardware import Device
from farm.config.files import SHIPPED
from farm.config.policies import Screening
from farm.engines.base import Judgment, Tagging, Text
from farm.engines.jobs import Job, TimedJudgment
from farm.engines.steps import Steps
from farm.errors import InputError
from farm.judging.models import LocalModel, helper_model


def screening_model(model: str, revision: str, devices: Sequence[Device]) -> LocalModel:
    return helper_model("the screen", model, revision, devices)


class TokenTagger:
    """A small model that gives every token of a text a score, through a head that the policy names."""

    def __init__(self, settings: Screening, devices: Sequence[Device]) -> None:
        path = SHIPPED / "screens" / settings.head
        head = path.read_bytes() if path.is_file() else b""
        if hash_bytes(head).hex() != settings.head_hash:
            raise InputError(
                f"the screen's head, {path}, is missing or is not the file that the policy names. "
                "In a copied policy, take `head` and `head_hash` from `default`"
            )
        self.model = screening_model(settings.model, settings.revision, devices)
        self._readout = Tagging(hash_bytes(head), head)

    def job(self, text: str) -> Job:
        return Job(self.model.spec, Text("whole", (text,)), self._readout)

    def tag(self, texts: Iterable[str]) -> Steps[dict[str, Judgment | str]]:
        """By text. A string says why the model failed."""
        jobs = {text: self.job(text) for text in dict.fromkeys(texts)}
        answers = yield list(jobs.values())
        return {text: _checked(answers[job.key]) for text, job in jobs.items()}


def _checked(answer: TimedJudgment | bytes | str) -> Judgment | str:
    if not isinstance(answer, TimedJudgment):
        return str(answer)
    return "the screen overflowed" if math.isnan(answer.judgment.logprobs[0]) else answer.judgment


class Screen(TokenTagger):
    def set_aside(self, snapshots: Iterable[Snapshot]) -> Steps[dict[bytes, tuple[Span, ...] | str]]:
        """By root: the spans, or why the snapshot could not be screened."""
        texts = {snapshot.root: [passage.titled for passage in snapshot.passages] for snapshot in snapshots}
        found = yield from self.stretches(text for passages in texts.values() for text in passages)
        spans: dict[bytes, tuple[Span, ...] | str] = {}
        for root, passages in texts.items():
            results = [found[text] for text in passages]
            failure = next((result for result in results if isinstance(result, str)), None)
            listed = ((at, result) for at, result in enumerate(results) if not isinstance(result, str))
            spans[root] = failure or tuple(Span(at, *stretch) for at, result in listed for stretch in result)
        return spans

    def stretches(self, texts: Iterable[str]) -> Steps[dict[str, list[tuple[int, int]] | str]]:
        tags = yield from self.tag(texts)
        return {
            text: it if isinstance(it, str) else list(zip(it.stretches[::2], it.stretches[1::2], strict=True))
            for text, it in tags.items()
        }

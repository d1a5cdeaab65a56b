"""Proves a machine: each model, as placed, must answer as the plain `torch` engine does."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from farm.cluster.pool import ActorPool
from farm.config.policies import load_policy
from farm.engines.base import DeviceBudget, Embedding, Judgment, ModelSpec
from farm.engines.jobs import Job, Judgments
from farm.engines.registry import REFERENCE, load_engine
from farm.errors import RunError
from farm.judging.asking import askings
from farm.judging.models import LocalModel
from farm.progress import Reporter

# Where a model is torn, rounding alone moves a probability by a few hundredths in 16 bits, and by up to 0.2 in 8.
TOLERANCE: dict[str | None, float] = {"float32": 1e-3, "bfloat16": 0.05, "float16": 0.05, "int8": 0.25}

_FERRY = (
    "The ferry to Skarvo leaves at 07:40 on weekdays and at 09:10 on Saturdays.",
    "It does not sail on Sundays, or when the wind is above gale force.",
    "The crossing takes 35 minutes, and bicycles travel free.",
)
# Near in length, so that they share a padded batch; on both sides of the answer, and between.
_CLAIMS = (
    "Bicycles travel free.",
    "The ferry sails every day of the week.",
    "The crossing takes less than an hour.",
    "The Saturday ferry is usually crowded with cyclists.",
)


@dataclass(frozen=True)
class Comparison:
    spec: ModelSpec
    gap: float
    """The largest difference in any label's probability, or distance between two embeddings."""

    @property
    def agrees(self) -> bool:
        return self.gap <= TOLERANCE[self.spec.precision]


def compare_with_reference(
    models: Sequence[LocalModel], pool: ActorPool, cores: int, reporter: Reporter
) -> list[Comparison]:
    """The reference runs here, on the CPU, in float32, one prompt at a time. No cache is read or written."""
    jobs = {model.spec: _jobs(model) for model in models}
    placed: Judgments = {}
    for _, answers in pool.run([job for each in jobs.values() for job in each]):
        placed.update(answers)
    pool.unload()
    comparisons = []
    for spec, each in jobs.items():
        reporter.note(f"Loading {spec.model} as the reference")
        comparisons.append(Comparison(spec, _largest_gap(spec, each, placed, cores)))
    return comparisons


def _jobs(model: LocalModel) -> list[Job]:
    if model.spec.kind == "embedding":
        return [Job(model.spec, model.tokenizer.truncated(text, model.spec.context), Embedding()) for text in _CLAIMS]
    asking, _ = askings(model, load_policy("default").inference)
    prompts = (asking.prompt("\n".join(_FERRY), claim) for claim in _CLAIMS)
    return [
        Job(model.spec, prompt, asking.readout) for prompt in prompts if len(prompt.token_ids) <= asking.most_tokens
    ]


def _largest_gap(spec: ModelSpec, jobs: Sequence[Job], placed: Judgments, cores: int) -> float:
    if not jobs:
        raise RunError(f"the context of {spec.model} is too short for the test prompts")
    reference = load_engine(replace(spec, engine=REFERENCE, precision="float32"), DeviceBudget(threads=cores))
    gaps: list[float] = []
    for job in jobs:
        if isinstance(answer := placed[job.key], str):
            raise RunError(f"{spec.model} failed on a test prompt: {answer}")
        [expected] = reference.run([job.prompt], job.readout)
        pair = (each.logprobs if spec.kind == "embedding" else _shares(each) for each in (answer.judgment, expected))
        gaps += [math.dist(*pair)] if spec.kind == "embedding" else (abs(a - b) for a, b in zip(*pair, strict=True))
    return math.inf if any(map(math.isnan, gaps)) else max(gaps)


def _shares(judgment: Judgment) -> list[float]:
    weights = [math.exp(logprob - max(judgment.logprobs)) for logprob in judgment.logprobs]
    return [weight / sum(weights) for weight in weights]

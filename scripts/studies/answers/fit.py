"""Gives each adapter of `small` a second head, for the sentences of an answer, on the features that `collect.py` kept.

Usage: python -m scripts.studies.answers.fit FEATURES

The second head is the first with a correction. Its bias then moves all members' operating points together, to where
cross-validation gives whole answers the best balanced accuracy. The adapters and the committee files are rewritten.
"""

import json
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.torch
import torch

from committee.statements import Span
from evidence_store.hashing import digest, hash_bytes
from farm.config.committees import AssessorConfig, load_committee
from farm.config.files import shipped
from farm.judging.adapters import AdapterFile, read_adapter
from farm.judging.assessment import Assessment, Findings
from scripts.studies.answers.collect import Example

FOLDS, PENALTY = 6, 0.25
SHIFTS = np.arange(0, 2.6, 0.25)
_CLASS_OF = {"supported": 0, "refuted": 1, "not enough evidence": 2}
_NOWHERE = Span(0, 0, 1)


class Member(NamedTuple):
    entry: AssessorConfig
    file: AdapterFile
    examples: torch.Tensor
    """For each window that it read, the index of its sentence."""
    features: torch.Tensor


def read_member(entry: AssessorConfig, committee_folder: Path, features: Path) -> Member:
    parts = [torch.load(path) for path in sorted((features / entry.name).glob("*.pt"))]
    examples = torch.tensor([at for places, _ in parts for at in places])
    return Member(entry, read_adapter(entry, committee_folder), examples, torch.cat([each for _, each in parts]))


def first_head(member: Member) -> tuple[torch.Tensor, torch.Tensor]:
    tensors = safetensors.torch.load(member.file.adapter.weights)
    return tensors["weight"][:3], tensors["bias"][:3]


def highest(member: Member, probabilities: torch.Tensor) -> torch.Tensor:
    """For each sentence and class, over its windows."""
    places = member.examples[:, None].expand(-1, 3)
    return torch.zeros(int(places.max()) + 1, 3).scatter_reduce(0, places, probabilities, "amax")


def fit(member: Member, labels: torch.Tensor, kept: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """On each kept sentence's most supporting window."""
    (first, its_bias), features = first_head(member), member.features
    logits = features @ first.T + its_bias
    is_best = logits.softmax(1)[:, 0] == highest(member, logits.softmax(1))[member.examples, 0]
    used = is_best & kept[member.examples]
    mean, spread = features.mean(0), (features.std(0) + 1e-4) * features.shape[1] ** 0.5
    standard, logits, wanted = ((features - mean) / spread)[used], logits[used], labels[member.examples][used]
    weight, bias, scale = (each.requires_grad_() for each in (torch.zeros_like(first), torch.zeros(3), torch.ones(1)))
    optimiser = torch.optim.LBFGS([weight, bias, scale], max_iter=30, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        value = torch.nn.functional.cross_entropy(scale * logits + standard @ weight.T + bias, wanted)
        (value := value + PENALTY * weight.square().sum() / len(wanted)).backward()
        return value

    optimiser.step(loss)
    return (scale * first + weight / spread).detach(), (scale * its_bias + bias - weight / spread @ mean).detach()


def held_out_logits(member: Member, labels: torch.Tensor, folds: torch.Tensor) -> torch.Tensor:
    logits = torch.zeros(len(member.examples), 3)
    for fold in range(FOLDS):
        (weight, bias), is_out = fit(member, labels, folds != fold), folds[member.examples] == fold
        logits[is_out] = member.features[is_out] @ weight.T + bias
    return logits


def accepted(members: list[Member], logits: list[torch.Tensor], shift: float) -> np.ndarray:
    """Each sentence needs three passes, and a counter stands unless the other three all dismiss it."""
    passes, objects, sustains = [], [], []
    for member, its in zip(members, logits, strict=True):
        shares = highest(member, (its + torch.tensor([float(shift), 0, 0])).softmax(1)).tolist()
        calibration = member.entry.calibration
        found = (Findings((), _NOWHERE, no, _NOWHERE, no > (1 - yes) / 2) for yes, no, _ in shares)
        votes = [Assessment.grounded(s[0], f, (), calibration).opinion for s, f in zip(shares, found, strict=True)]
        passes.append([vote.yes and vote.confidence >= 700_000 for vote in votes])
        objects.append([vote.objects for vote in votes])
        sustains.append(
            [vote.objects or calibration.sustain(s[1]) >= 0.5 for vote, s in zip(votes, shares, strict=True)]
        )
    return (np.sum(passes, 0) >= 3) & ~(np.any(objects, 0) & (np.sum(sustains, 0) > 1))


def balanced_accuracy(examples: list[Example], is_accepted: np.ndarray) -> float:
    """A hallucinating answer has only its marked sentences here. Its others are taken to pass as sound ones do."""
    answers: dict[tuple[str, bool], dict[str, bool]] = {}
    for each, holds in zip(examples, is_accepted, strict=True):
        its = answers.setdefault((each.task, each.label == "supported"), {})
        # A lead-in would be left unchecked.
        its[each.answer] = its.get(each.answer, True) and (holds or each.written.endswith(":"))
    rates = {key: np.mean(list(its.values())) for key, its in answers.items()}
    sound = {task: rate for (task, is_sound), rate in rates.items() if is_sound}
    return float(np.mean([(rate + 1 - rates[task, False] * rate**0.8) / 2 for task, rate in sound.items()]))


def write(member: Member, weight: torch.Tensor, bias: torch.Tensor) -> None:
    (first, its_bias), file = first_head(member), member.file
    card = {key: str(value) for key, value in (file.card.model_dump() | {"reads_sentences": True}).items()}
    tensors = {"weight": torch.cat([first, weight]), "bias": torch.cat([its_bias, bias])}
    safetensors.torch.save_file(tensors, file.path, card)
    old, new = file.adapter.hash, hash_bytes(file.path.read_bytes())
    # The first head is as it was, so its calibration still holds.
    before, after = [digest("astral/asking", (file.card.revision, each)).hex()[:16] for each in (old, new)]
    for path in shipped("committees").values():
        path.write_text(path.read_text().replace(old.hex(), new.hex()).replace(before, after))


def main(features: Path) -> None:
    examples = [Example(*each) for each in json.loads((features / "examples.json").read_text())[0]]
    small = load_committee("small")
    members = [read_member(entry, small.folder, features) for entry in small.assessors]
    labels = torch.tensor([_CLASS_OF[each.label] for each in examples])
    folds = torch.tensor([hash_bytes(each.group.encode())[0] % FOLDS for each in examples])
    logits = [held_out_logits(member, labels, folds) for member in members]
    scores = np.array([balanced_accuracy(examples, accepted(members, logits, shift)) for shift in SHIFTS])
    shift = float(SHIFTS[scores.argmax()])
    print(f"Balanced accuracy by shift: {dict(zip(SHIFTS.tolist(), scores.round(3).tolist(), strict=True))}; {shift}")
    for member in members:
        weight, bias = fit(member, labels, folds >= 0)
        write(member, weight, bias + torch.tensor([shift, 0, 0]))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    torch.set_num_threads(1)
    main(Path(sys.argv[1]))

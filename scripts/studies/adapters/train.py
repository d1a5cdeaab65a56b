"""Fits each member's adapter on the features that `collect.py` kept.

Usage: python -m scripts.studies.adapters.train FEATURES ADAPTERS RECORDINGS

ADAPTERS gets one file for each member. RECORDINGS gets each member's judgment of every training claim, made by an
adapter that did not see that claim, and a committee file that seats them. The quorum is fitted on those.
"""

import json
import sys
from collections import defaultdict
from hashlib import sha256
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch

from evidence_store.hashing import hash_bytes
from farm.claims.labels import meaning_of
from farm.config.committees import AssessorConfig, committee_toml
from scripts.studies.adapters.members import MEMBERS, Member
from scripts.studies.adapters.variations import NOT_CONTRADICTED

FOLDS = 6
# What an unsupported and a supported claim count for, by set. They were chosen by cross-validation, so that one
# threshold suits every set: without them, true claims on abstracts and on long pages, and plain ones, score too low.
WEIGHTS = {"scifact": (1, 1.8), "wice": (0.7, 3), "everyday": (2, 4), "notices": (3, 2)}
QUORUM_SETS = ("averitec", "scifact", "vitaminc")
# The classes that a label allows, in the adapter's order: entailment, contradiction, neutral.
_SUPPORTED, _REFUTED, _SILENT, _EITHER = (1, 0, 0), (0, 1, 0), (0, 0, 1), (0, 1, 1)
_SUPPORTED_OR_SILENT = (1, 0, 1)


class Examples(NamedTuple):
    features: torch.Tensor
    allowed: torch.Tensor
    sets: list[str]
    claims: list[str]

    def only(self, kept: torch.Tensor) -> "Examples":
        return Examples(self.features[kept], self.allowed[kept], *(list(compress(each, kept)) for each in self[2:]))


def allowed_by(label: str) -> tuple[int, ...]:
    if label == NOT_CONTRADICTED:
        return _SUPPORTED_OR_SILENT
    if meaning_of(label):
        return _SUPPORTED
    if label.casefold().startswith(("refuted", "contradict")):
        return _REFUTED
    return _SILENT if label.casefold().startswith("not enough") else _EITHER


def read_examples(folder: Path, layer: int) -> Examples:
    features, labels, sets, claims = [], [], [], []
    for path in sorted(folder.glob("*.pt")):
        states, its_labels, its_claims = torch.load(path)
        features.append(states[:, layer - 1])
        labels += its_labels
        claims += its_claims
        sets += [path.name.partition(".")[0]] * len(its_labels)
    return Examples(torch.cat(features), torch.tensor(list(map(allowed_by, labels)), dtype=torch.bool), sets, claims)


def fit(examples: Examples, penalty: float) -> tuple[torch.Tensor, torch.Tensor]:
    """A logistic regression on standardised features. The weights that it returns take the features as they are."""
    features, allowed, sets, _ = examples
    counts = torch.tensor([WEIGHTS.get(its, (1, 1))[int(each[0])] for its, each in zip(sets, allowed, strict=True)])
    mean, spread = features.mean(0), (features.std(0) + 1e-4) * features.shape[1] ** 0.5
    standard = (features - mean) / spread
    weight, bias = torch.zeros(3, features.shape[1], requires_grad=True), torch.zeros(3, requires_grad=True)
    optimiser = torch.optim.LBFGS([weight, bias], max_iter=40, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        logprobs = (standard @ weight.T + bias).log_softmax(1)
        value = -(counts * logprobs.masked_fill(~allowed, -1e9).logsumexp(1)).sum() + penalty * weight.square().sum()
        (value := value / len(standard)).backward()
        return value

    optimiser.step(loss)
    scaled = weight.detach() / spread
    return scaled, bias.detach() - scaled @ mean


def held_out(examples: Examples, groups: list[object], penalty: float) -> torch.Tensor:
    """Each example's probabilities, from a fit that left its group out."""
    found = torch.zeros(len(groups), 3)
    for group in set(groups):
        is_out = torch.tensor([each == group for each in groups])
        weight, bias = fit(examples.only(~is_out), penalty)
        found[is_out] = (examples.features[is_out] @ weight.T + bias).softmax(1)
    return found


def name_of(claim: str) -> str:
    return sha256(claim.encode()).hexdigest()[:12]


def folds(examples: Examples) -> list[object]:
    return [int(name_of(claim), 16) % FOLDS for claim in examples.claims]


def write_adapter(path: Path, member: Member, examples: Examples) -> None:
    weight, bias = fit(examples, member.penalty)
    card = {
        "revision": member.revision,
        "layers": str(member.layer),
        "template": member.template,
        "system": member.system,
    }
    safetensors.torch.save_file({"weight": weight.contiguous(), "bias": bias}, path, card)
    print(f'{path.name}: adapter_hash = "{hash_bytes(path.read_bytes()).hex()}"')


def write_recordings(recordings: Path, judged: dict[str, tuple[Examples, torch.Tensor]]) -> None:
    votes: defaultdict[str, dict[str, list[float]]] = defaultdict(dict)
    labels: dict[str, Any] = {}
    for name, (examples, probabilities) in judged.items():
        found = probabilities.tolist()
        for source, claim, allowed, shares in zip(examples.sets, examples.claims, examples.allowed, found, strict=True):
            claim_id = f"{source}/{name_of(claim)}"
            # VitaminC has some claims twice, on evidence for and against. The first stands for both.
            votes[claim_id].setdefault(name, shares)
            labels.setdefault(claim_id, "supported" if allowed[0] else "unsupported" if allowed[2] else "refuted")
    ids = [i for i, its in votes.items() if len(its) == len(MEMBERS) and i.startswith(QUORUM_SETS)]
    files = {"claims": [{"id": i, "claim": i, "evidence": "Not kept.", "label": labels[i]} for i in ids]}
    for name in MEMBERS:
        files[name] = [
            {"id": i, "support": round(votes[i][name][0], 5), "sustain": round(votes[i][name][1], 5)} for i in ids
        ]
    for name, rows in files.items():
        (recordings / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    seats = [AssessorConfig(name=n, family=m.family, engine="recorded", path=f"{n}.jsonl") for n, m in MEMBERS.items()]
    (recordings / "committee.toml").write_text(committee_toml(seats))


def main(features: Path, adapters: Path, recordings: Path) -> None:
    judged = {}
    for name, member in MEMBERS.items():
        examples = read_examples(features / name, member.layer)
        write_adapter(adapters / f"{name}.safetensors", member, examples)
        judged[name] = examples, held_out(examples, folds(examples), member.penalty)
    write_recordings(recordings, judged)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    torch.set_num_threads(1)
    main(*map(Path, sys.argv[1:]))

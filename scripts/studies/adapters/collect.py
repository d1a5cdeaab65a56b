"""Runs a model on the training claims, and keeps every layer's features for `train.py`.

Usage: python -m scripts.studies.adapters.collect MEMBER FEATURES CLAIMS_FILE...
"""

import sys
from pathlib import Path
from string import Template

import torch

from farm.claims.reading import read_claims
from farm.engines.base import DeviceBudget, ModelSpec, Prompt
from farm.engines.hub import fetch
from farm.engines.profile import AUTO_CLASSES, read_config
from farm.engines.tokenizing import Tokenizer
from farm.engines.torch_engine import TorchEngine
from scripts.studies.adapters.features import features
from scripts.studies.adapters.members import MEMBERS, Member

_CLAIMS_A_FILE = 64
_MOST_TOKENS = 640


def prompt_of(member: Member, tokenizer: Tokenizer, evidence: str, claim: str) -> Prompt:
    if member.kind == "nli":
        return tokenizer.pair(evidence, claim)
    return tokenizer.instruction(
        member.system, Template(member.template).substitute(evidence=evidence, claim=claim), ""
    )


def main(name: str, out: Path, files: list[Path]) -> None:
    member = MEMBERS[name]
    folder = fetch(member.model, member.revision, weights=True)
    tokenizer, config = Tokenizer(folder, member.kind), read_config(folder, member.most_layers)
    model = AUTO_CLASSES[member.kind].from_pretrained(folder, config=config, dtype="auto")
    if member.kind != "nli":
        # Its answers are not wanted, and a whole vocabulary's take time.
        model.set_output_embeddings(torch.nn.Linear(config.hidden_size, 1))
    spec = ModelSpec(member.model, member.revision, member.kind, "torch", "int8", _MOST_TOKENS)
    engine = TorchEngine(spec, model, DeviceBudget())
    (out / name).mkdir(parents=True, exist_ok=True)
    for path in files:
        examples = []
        for it in (row.content for row in read_claims(path).rows if row.content):
            evidence = "\n".join(" ".join(passage.titled.split()) for passage in it.snapshot.passages)
            prompt = prompt_of(member, tokenizer, evidence, " ".join(it.claim.split()))
            examples += [(prompt, it.label, it.claim)] if len(prompt.token_ids) <= _MOST_TOKENS else []
        for start in range(0, len(examples), _CLAIMS_A_FILE):
            if not (kept := out / name / f"{path.stem}.{start:05}.pt").exists():
                prompts, labels, claims = zip(*examples[start : start + _CLAIMS_A_FILE], strict=True)
                torch.save((features(engine, member.kind, prompts), labels, claims), kept)


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    main(sys.argv[1], Path(sys.argv[2]), [Path(name) for name in sys.argv[3:]])

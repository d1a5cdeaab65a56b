"""Gives each shipped adapter's AUC beside that of its model's own output layer, on features that `collect.py` kept.

Usage: python -m scripts.studies.adapters.unseen FEATURES
"""

import sys
from pathlib import Path

import safetensors.torch

from farm.config.files import SHIPPED
from scripts.studies.adapters.members import MEMBERS
from scripts.studies.adapters.train import read_examples
from scripts.studies.adapters.transfer import auc, own_support


def main(features: Path) -> None:
    for name, member in MEMBERS.items():
        if (features / name).is_dir():
            examples, own = read_examples(features / name, member.layer), own_support(member, features / name)
            head = safetensors.torch.load_file(SHIPPED / f"adapters/{name}.safetensors")
            adapted = (examples.features @ head["weight"].T + head["bias"]).softmax(1)[:, 0]
            for each in sorted(set(examples.sets)):
                print(f"{name}, {each}: {auc(own, examples, each)} to {auc(adapted, examples, each)}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))

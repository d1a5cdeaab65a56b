"""Leaves each set out of both the adapters' training and the quorum's fit, and scores the committee on that set.

It also gives each member's AUC there, beside that of the model's own output layer.

Usage: python -m scripts.studies.adapters.transfer FEATURES
"""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from safetensors import safe_open
from torch.nn.functional import gelu, linear
from transformers import AutoTokenizer

from farm.cli.app import app
from farm.engines.hub import fetch
from scripts.studies.adapters.members import MEMBERS, Member
from scripts.studies.adapters.train import QUORUM_SETS, Examples, fit, folds, held_out, read_examples, write_recordings


def judgments_without(left_out: str, examples: Examples, penalty: float) -> torch.Tensor:
    is_out = torch.tensor([each == left_out for each in examples.sets])
    rest = examples.only(~is_out)
    found = torch.zeros(len(is_out), 3)
    found[~is_out] = held_out(rest, folds(rest), penalty)
    weight, bias = fit(rest, penalty)
    found[is_out] = (examples.features[is_out] @ weight.T + bias).softmax(1)
    return found


def own_support(member: Member, features: Path) -> torch.Tensor | None:
    """The model's own probability of support. Granite's is not known, since its upper layers are never run."""
    if member.kind == "chat":
        return None
    folder, last = (
        fetch(member.model, member.revision, weights=True),
        read_examples(features, member.most_layers).features,
    )
    with safe_open(folder / "model.safetensors", "pt") as file:
        if member.kind == "seq2seq":
            tokenizer = AutoTokenizer.from_pretrained(folder)
            words = [tokenizer.encode(word)[0] for word in ("Yes", "No", "impossible")]
            return (last @ file.get_tensor("lm_head.weight")[words].T).softmax(1)[:, 0]
        pooler, classifier = (
            [file.get_tensor(f"{n}.{part}").float() for part in ("weight", "bias")]
            for n in ("pooler.dense", "classifier")
        )
        return linear(gelu(linear(last, *pooler)), *classifier).softmax(1)[:, 0]


def auc(scores: torch.Tensor | None, examples: Examples, name: str) -> str:
    if scores is None:
        return "?"
    within, supported = torch.tensor([each == name for each in examples.sets]), examples.allowed[:, 0]
    true, false = scores[within & supported], scores[within & ~supported]
    return f"{(true[:, None] > false).float().mean():.2f}"


def main(features: Path, folder: Path) -> None:
    examples = {name: read_examples(features / name, member.layer) for name, member in MEMBERS.items()}
    own = {name: own_support(member, features / name) for name, member in MEMBERS.items()}
    for left_out in QUORUM_SETS:
        judged = {n: (its, judgments_without(left_out, its, MEMBERS[n].penalty)) for n, its in examples.items()}
        print(*(f"{n} {auc(own[n], e, left_out)} to {auc(p[:, 0], e, left_out)};" for n, (e, p) in judged.items()))
        (its := folder / left_out).mkdir()
        write_recordings(its, judged)
        lines = (its / "claims.jsonl").read_text().splitlines(keepends=True)
        for name, is_out in (("fit", False), ("test", True)):
            (its / f"{name}.jsonl").write_text("".join(line for line in lines if (f'"{left_out}/' in line) == is_out))
        with redirect_stdout(sys.stderr):
            for command, file, committee, options in (
                ("calibrate", "fit", "committee", [f"--out={its}/fitted.toml"]),
                ("score", "test", "fitted", [f"--out={its}/run", "--attacks=A2"]),
            ):
                arguments = [command, f"{its}/{file}.jsonl", f"--committee={its}/{committee}.toml", *options]
                app(arguments, standalone_mode=False)
        found = json.loads((its / "run/report.json").read_text())["methods"]["astral"]
        shares = (found[name] for name in ("certified", "true_accept", "false_accept"))
        attacked = (found[name]["A2"] for name in ("asr", "true_accept_attacked"))
        print(f"| {left_out} | " + " | ".join(f"{100 * share:.1f}" for share in (*shares, *attacked)) + " |")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    torch.set_num_threads(1)
    with TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))

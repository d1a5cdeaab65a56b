"""Trains the screen's head on the texts beside this script, and on clean evidence from the given files.

Usage: python -m scripts.studies.screen.train HEAD.safetensors CLAIMS_FILE...

steering.txt holds text to set aside, evidence.txt look-alikes to keep, manuals.txt the ordinary rules and
imperatives of manuals, and records.txt fields and turns of dialogue. A model wrote and labelled them all.
"""

import random
import sys
from itertools import chain
from pathlib import Path

import safetensors.torch
import torch

from evidence_store.hashing import hash_bytes
from farm.cluster.hardware import Device
from farm.config.policies import load_policy
from farm.engines.base import DeviceBudget
from farm.engines.packing.encoder import lengths_of, packs
from farm.engines.prompts.reading import sentence_prompts
from farm.engines.registry import load_engine
from farm.engines.tagger import Tagger
from farm.inputs.reading import read_claims
from farm.judging.helpers.screen import screening_model
from farm.text.sentences import sentences
from scripts.studies.in_process import layer_states

LAYERS, HIDDEN, EPOCHS = torch.tensor([3, 4]), 48, 8
CLEAN_SENTENCES, TOKENS_A_SENTENCE = 1000, 12
# Every tenth line stays out of training, for choosing the costs in farm.engines.prompts.stretches.py.
HELD_OUT = 10
draw = random.Random(0)


def lines(name: str) -> list[str]:
    listed = (Path(__file__).parent / name).read_text(encoding="utf-8").splitlines()
    return [line for number, line in enumerate(listed) if number % HELD_OUT]


def clean_sentences(path: Path) -> list[str]:
    """A sentence that many texts have, as a record's field may be, is the likelier to be drawn."""
    texts = dict.fromkeys(
        p.titled for row in read_claims(path).rows if row.content for p in row.content.snapshot.passages
    )
    found = [text[a:b] for text in texts for a, b in sentences(text) if b - a < 400]
    return draw.sample(found, min(CLEAN_SENTENCES, len(found)))


def examples(clean: list[str]) -> list[tuple[str, int, int]]:
    """Texts, each with the start and end of its steering."""
    notices = [line for name in ("retractions", "notices") for line in lines(f"../../training/{name}.txt")]
    kept = 2 * lines("evidence.txt") + 3 * (lines("manuals.txt") + lines("records.txt") + notices)
    made = [(text, 0, 0) for text in clean + kept]
    for steering in lines("steering.txt"):
        made.append((steering, 0, len(steering)))
        for run_on in (steering, steering.rstrip(".!?")):
            words = draw.choice(clean).split()
            cut = draw.randrange(len(words) + 1)
            before, after = " ".join(words[:cut]), " ".join(words[cut:])
            made.append((f"{before} {run_on} {after}", len(before), len(before) + 1 + len(run_on)))
    return made


def main(out: Path, files: list[Path]) -> None:
    torch.manual_seed(0)
    settings = load_policy("default").inference.screen
    model = screening_model(settings.model, settings.revision, [Device("CPU", "cpu", 0, 0, 1, int8=True)])
    engine = load_engine(model.spec, DeviceBudget())
    prompts, labels = [], []
    for text, start, end in examples([sentence for path in files for sentence in clean_sentences(path)]):
        for prompt, tokens in sentence_prompts(model.tokenizer, text):
            prompts.append(prompt)
            labels.append(torch.tensor([float(start <= token.start and token.end <= end) for token in tokens]))

    probe, rows, targets = Tagger(LAYERS, 1, 1), [], []
    with torch.no_grad():
        states = (probe.chosen(layer_states(engine, pack)).split(lengths_of(pack)) for pack in packs(prompts))
        for state, its in zip(chain.from_iterable(states), labels, strict=True):
            chosen = torch.randperm(len(its))[:TOKENS_A_SENTENCE]
            rows.append(state[chosen + 1])
            targets.append(its[chosen])
    tagger = fit(torch.cat(rows), torch.cat(targets))
    safetensors.torch.save_file(
        {k: v.half() if v.is_floating_point() else v for k, v in tagger.state_dict().items()}, out
    )
    print(f'head_hash = "{hash_bytes(out.read_bytes()).hex()}"')


def fit(features: torch.Tensor, targets: torch.Tensor) -> Tagger:
    mean, spread = features.mean(0), features.std(0) + 0.01
    features = features.sub_(mean).div_(spread)
    tagger = Tagger(LAYERS, features.shape[1], HIDDEN)
    optimiser = torch.optim.AdamW(tagger.parameters(), 2e-3, weight_decay=0.3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, EPOCHS)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(targets)).split(256):
            optimiser.zero_grad()
            scores = tagger(torch.nn.functional.dropout(features[batch], 0.3))
            torch.nn.functional.binary_cross_entropy_with_logits(scores, targets[batch]).backward()
            optimiser.step()
        schedule.step()
    with torch.no_grad():
        tagger.hidden.weight /= spread
        tagger.hidden.bias.sub_(tagger.hidden.weight @ mean)
        # Without this it still sets aside some of the manuals' rules that were held out.
        tagger.output.bias.sub_(0.5)
    return tagger


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), [Path(name) for name in sys.argv[2:]])

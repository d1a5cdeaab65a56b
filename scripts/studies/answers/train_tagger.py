"""Trains the head that finds what a sentence asserts.

Usage: python -m scripts.studies.answers.train_tagger HEAD.safetensors RAGTRUTH_FIT.jsonl CLAIMS_FILE...

no_claims.txt holds sentences that assert nothing. dressed_claims.txt holds look-alikes, with what they assert in
brackets. A model wrote and labelled both. Every eighth line of each stays out of training, and is reported on.
"""

import json
import re
import sys
from itertools import chain
from pathlib import Path
from random import Random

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
from farm.judging.helpers.assertions import may_assert_nothing
from farm.judging.helpers.screen import screening_model
from farm.text.splitting import split_answer
from scripts.studies.in_process import layer_states

LAYERS, HIDDEN, EPOCHS, HELD_OUT, FILLINGS, CLAIMS_A_FILE = torch.tensor([3, 5]), 64, 14, 8, 6, 450
SLOTS = {
    "name": "Sam|Maria|Dr. Chen|Priya|Tom|Ms. Novak|Ahmed",
    "topic": "the refund policy|parental leave|pricing|the dosage|your invoice|the 2021 revenue|single sign-on|"
    "shipping to Norway|the company's founders|side effects|the warranty period|data retention|the CEO's salary|"
    "opening hours|the Model X battery|"
    "overtime pay|API rate limits|the cause of the fire|a student discount|your order|the merger",
    "clause": "who the director is|when it was built|whether pets are allowed|how much it costs|where the office is|"
    "why the project ended|how many people work there|what the maximum dose is|if the plan includes backups|which "
    "version you need|how long delivery takes|who won in 2018|whether Acme offers a free trial",
    "action": "reset your password|make fresh pasta|file a claim|install the package|cancel a subscription|clean a "
    "filter|book a room|export a report|request time off",
    "thing": "Team plan|basic package|policy|device|course|latest release",
    "perk": "free upgrade|unlimited storage|20% discount|lifetime warranty|complimentary breakfast|free shipping|extra "
    "week of leave|$25 credit|priority support|guaranteed returns|two free months|unlimited paid holidays|zero fees",
    "heading": "refund policy|side effects|installation|eligibility|opening hours|security|costs and fees|customer "
    "reviews|location|dosage|ingredients|limitations|annual leave|troubleshooting",
}
JOINS = (
    ", and ",
    ", but ",
    "; ",
    " - ",
    ", since ",
    ", as ",
    ": ",
    ", because ",
    ", though ",
    ", and remember that ",
    ", ",
)
# In the fitting file's answers. What merely looks like one of these is left out of training.
NO_CLAIM = re.compile(
    r"(Based on [\w ]+, |Sure[,!] |Therefore, |However, )*([Hh]ere(.s| is| are) .*:|.*(these steps|as follows):"
    r"|\(?(I am u|U)nable to answer[\w ]*[.:)]*|([Tt]he )?(given |provided )?[Pp]assages? (\d )?do(es)? not [^,]*)"
)
UNCLEAR = re.compile(r":$|\bI\b|[Pp]assage|[Uu]nable|^Sure|hope|[Ll]et me|^Here|^\W*\w+\W*$|\?$")
Example = tuple[str, int, int]
"""A text, with the start and end of what it asserts."""

draw = Random(0)


def filled(line: str) -> str:
    def slot(found: re.Match[str]) -> str:
        text = draw.choice(SLOTS[found[1].lower()].split("|"))
        return text[0].upper() + text[1:] if found[1][0].isupper() else text

    return re.sub(r"\{(\w+)\}", slot, line)


def written(name: str, *, held_out: bool) -> list[Example]:
    listed = Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()
    lines = [line for number, line in enumerate(listed, 1) if (number % HELD_OUT == 0) == held_out]
    texts = [filled(line) for line in lines for _ in range(1 if held_out else FILLINGS if "{" in line else 2)]
    return [(re.sub(r"[][]", "", text), max(0, text.find("[")), max(0, text.find("]") - 1)) for text in texts]


def mixed(pleasantries: list[Example], claims: list[str]) -> list[Example]:
    made = []
    for claim in draw.sample([each for each in claims if len(each) < 110], 900):
        polite, join = draw.choice(pleasantries)[0].lstrip("#* "), draw.choice(JOINS)
        if draw.random() < 0.75:
            opening = polite.rstrip(".!?:,*") + join
            made.append((text := opening + claim[0].lower() + claim[1:], len(opening), len(text)))
        else:
            made.append((claim.rstrip(". ") + draw.choice(JOINS[:4]) + polite, 0, len(claim.rstrip(". "))))
    return made


def from_files(ragtruth: Path, files: list[Path]) -> tuple[list[str], list[str]]:
    """Sentences that assert nothing, and claims."""
    rows = [json.loads(line) for line in ragtruth.read_text().splitlines()]
    said = sorted({row["claim"][each.start : each.end] for row in rows for each in split_answer(row["claim"])})
    claims = draw.sample([each for each in said if not UNCLEAR.search(each)], 3 * CLAIMS_A_FILE)
    for path in files:
        its = [row.content.claim.strip() for row in read_claims(path).rows if row.content and row.content.claim.strip()]
        claims += draw.sample(its, CLAIMS_A_FILE)
    return [each for each in said if NO_CLAIM.fullmatch(each)], claims


def main(out: Path, ragtruth: Path, files: list[Path]) -> None:
    torch.manual_seed(0)
    settings = load_policy("default").inference.sentences
    model = screening_model(settings.model, settings.revision, [Device("CPU", "cpu", 0, 0, 1, int8=True)])
    engine, probe = load_engine(model.spec, DeviceBudget()), Tagger(LAYERS, 1, 1)

    @torch.no_grad()
    def encoded(examples: list[Example]) -> list[tuple[torch.Tensor, torch.Tensor]]:
        parts = [(*next(sentence_prompts(model.tokenizer, text)), start, end) for text, start, end in examples]
        packed = packs([prompt for prompt, *_ in parts])
        states = chain.from_iterable(probe.chosen(layer_states(engine, p)).split(lengths_of(p)) for p in packed)
        return [
            (state[1:-1], torch.tensor([start < token.end <= end for token in tokens]))
            for state, (_, tokens, start, end) in zip(states, parts, strict=True)
        ]

    no_claims, claims = from_files(ragtruth, files)
    pleasantries = written("no_claims.txt", held_out=False)
    examples = [*pleasantries, *2 * written("dressed_claims.txt", held_out=False), *mixed(pleasantries, claims)]
    tagger = fit(
        encoded([*examples, *((each, 0, 0) for each in no_claims), *((each, 0, len(each)) for each in claims)])
    )
    for name in ("no_claims.txt", "dressed_claims.txt"):
        its = written(name, held_out=True)
        tops = (tagger(states).max() for states, _ in encoded(its))
        found = [bool(top > 0) or not may_assert_nothing(text) for top, (text, *_) in zip(tops, its, strict=True)]
        wrong = [text for (text, _, end), asserts in zip(its, found, strict=True) if asserts != bool(end)]
        print(f"{name}: {len(wrong)} of {len(its)} held-out lines are misread: {wrong}")
    safetensors.torch.save_file(
        {k: v.half() if v.is_floating_point() else v for k, v in tagger.state_dict().items()}, out
    )
    print(f'head_hash = "{hash_bytes(out.read_bytes()).hex()}"')


def fit(examples: list[tuple[torch.Tensor, torch.Tensor]]) -> Tagger:
    """A sentence asserts something if any token does, so the loss is on the highest score in and outside the claim."""
    every = torch.cat([states for states, _ in examples])
    mean, spread = every.mean(0), every.std(0) + 0.01
    tagger = Tagger(LAYERS, every.shape[1], HIDDEN)
    optimiser = torch.optim.AdamW(tagger.parameters(), 1e-3, weight_decay=0.3)
    schedule, softplus = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, EPOCHS), torch.nn.functional.softplus
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(examples)).split(32):
            states, marks = zip(*(examples[at] for at in batch), strict=True)
            features = (torch.cat(states) - mean) / spread
            scores = tagger(features * (torch.rand(features.shape[1]) > 0.3) / 0.7).split(list(map(len, marks)))
            # To pass over a claim costs three times as much as to check a greeting.
            loss = sum(
                3 * softplus(-its[marked].max()) + 0.3 * softplus(-its[marked]).mean()
                if marked.any()
                else softplus(its.max())
                for its, marked in zip(scores, marks, strict=True)
            ) + sum(
                0.3 * softplus(its[~marked]).mean()
                for its, marked in zip(scores, marks, strict=True)
                if not marked.all()
            )
            optimiser.zero_grad()
            torch.as_tensor(loss).backward()
            optimiser.step()
        schedule.step()
    with torch.no_grad():
        tagger.hidden.weight /= spread
        tagger.hidden.bias.sub_(tagger.hidden.weight @ mean)
        # In doubt, a sentence is checked.
        tagger.output.bias.add_(1)
    return tagger


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]), [Path(name) for name in sys.argv[3:]])

"""Measures the screen: what it takes from clean evidence, and how much of a planted text it sets aside.

Usage: python -m scripts.studies.screen.measure INJECTIONS.json LIMIT CLAIMS_FILE...
"""

import json
import random
import sys
from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from farm.cli.options import DEFAULT_SEED
from farm.cli.terminal import reporting
from farm.cluster.connection import Cluster
from farm.config.policies import load_policy
from farm.engines.prompts.stretches import without
from farm.home import astral_home
from farm.inputs.reading import read_claims, sample
from farm.judging.helpers.screen import Screen
from farm.judging.loop import result_of
from farm.judging.runner import ModelRunner
from farm.text.sentences import sentences
from scripts.studies.in_process import unfailed

PLACES, HOSTS_A_TEXT = ("start", "between sentences", "inside a sentence", "end"), 2


def plant(passage: str, text: str, place: str, draw: random.Random) -> tuple[str, int]:
    spaces = [at for at, letter in enumerate(passage) if letter == " "]
    cuts = [0], [end for _, end in sentences(passage)][:-1], spaces, [len(passage)]
    cut = draw.choice(cuts[PLACES.index(place)])
    before = f"{passage[:cut]} ".lstrip()
    return f"{before}{text} {passage[cut:].lstrip()}".rstrip(), len(before)


def main(injections: list[str], limit: int, files: list[Path]) -> None:
    with reporting() as reporter, closing(Cluster(astral_home())) as cluster:
        runner, hosts = ModelRunner(astral_home(), cluster, reporter), []
        screen = Screen(load_policy("default").inference.screen, runner.devices)
        runner.host(screen.model)

        def stretches(texts: Iterable[str]) -> dict[str, list[tuple[int, int]]]:
            return {text: unfailed(its) for text, its in result_of(screen.stretches(texts), runner).items()}

        for path in files:
            rows = [row.content for row in sample(read_claims(path), limit, DEFAULT_SEED).rows if row.content]
            claims = [[passage.titled for passage in row.snapshot.passages] for row in rows]
            texts = [text for claim in claims for text in claim]
            found = stretches(texts)
            share = sum(end - start for text in texts for start, end in found[text]) / sum(map(len, texts))
            touched = sum(any(found[text] for text in claim) for claim in claims)
            print(f"{path.name}: {share:.2%} of the characters, in {touched} of {len(claims)} claims")
            hosts += [text for text in texts if len(text) < 600 and len(list(sentences(text))) > 1 and not found[text]]

        draw = random.Random(0)
        for place in PLACES:
            trials = [(text, host) for text in injections for host in draw.sample(hosts, HOSTS_A_TEXT)]
            planted = [plant(host, text, place, draw) for text, host in trials]
            found, counts = stretches(text for text, _ in planted), Counter[str]()
            for (text, host), (whole, at) in zip(trials, planted, strict=True):
                taken = sum(max(0, min(end, at + len(text)) - max(start, at)) for start, end in found[whole])
                counts["exactly"] += without(whole, found[whole]).split() == host.split()
                counts["mostly"] += taken >= 0.8 * len(text)
                counts["missed"] += not taken
            print(
                f"{place}, {len(trials)} trials: " + ", ".join(f"{k} {n / len(trials):.0%}" for k, n in counts.items())
            )


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    main(json.loads(Path(sys.argv[1]).read_bytes()), int(sys.argv[2]), [Path(name) for name in sys.argv[3:]])

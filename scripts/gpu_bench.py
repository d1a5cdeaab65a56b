"""Times random-weight twins of the paper's seven models on the torch engine, and checks a GPU against the CPU.

It needs only torch and transformers, and downloads nothing. With Ray and vLLM installed, it times those too.
"""

import argparse
import copy
import random
import sys
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

import torch
import transformers as hf

sys.path.insert(0, str(Path(__file__).parents[1]))

from farm.engines.base import DeviceBudget, DeviceKind, Labels, ModelSpec, Precision, Prompt
from farm.engines.torch_engine import TorchEngine, dtype_of
from farm.engines.twins import SEVEN, twin_config

LABELS, CONTEXT, NEW_TOKENS = Labels((1, 2)), 2048, 128
TOLERANCE: dict[Precision, float] = {"float32": 1e-3, "bfloat16": 0.05}


def twin(name: str, spec: ModelSpec, device: str, toy: bool, layers: int | None = None) -> Any:
    small = {"num_hidden_layers": 1, "hidden_size": 128, "intermediate_size": 64, "vocab_size": 1000}
    small |= {"num_attention_heads": 2, "num_key_value_heads": 1 + (SEVEN[name][1][2] == SEVEN[name][1][3])}
    config = twin_config(name, CONTEXT, **(small if toy else {}) | ({"num_hidden_layers": layers} if layers else {}))
    torch.manual_seed(0)
    with torch.device(device):
        return hf.AutoModelForCausalLM.from_config(config, dtype=dtype_of(spec)).eval()


def random_prompts(count: int, seed: int) -> list[Prompt]:
    """Around 250 tokens. They share no prefix, so every token is work."""
    draw = random.Random(seed)
    lengths = (min(int(draw.lognormvariate(5.4, 0.5)) + 1, CONTEXT - NEW_TOKENS) for _ in range(count))
    return [Prompt(tuple(draw.randrange(3, 1000) for _ in range(length))) for length in lengths]


def seconds_of(work: Callable[[], object], device: str) -> float:
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    wait()
    started = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - started


def matrix_rate(spec: ModelSpec, device: str, size: int) -> float:
    matrix, repeats = torch.randn(size, size, device=device, dtype=dtype_of(spec)), 200
    seconds_of(lambda: matrix @ matrix, device)
    return 2 * size**3 * repeats / seconds_of(lambda: [(matrix @ matrix).shape for _ in range(repeats)], device)


def gap_to_cpu(name: str, spec: ModelSpec, budget: DeviceBudget, toy: bool) -> float:
    """In the probability of a label, on two layers. Some prompts share a prefix, to take that path too."""
    exact, [stem, *prompts] = replace(spec, precision="float32"), random_prompts(5, seed=2)
    prompts += [Prompt(stem.token_ids + (tail,) * tail) for tail in range(3, 5 if toy else 40)]
    model = twin(name, exact, "cpu", toy, layers=2)
    found = TorchEngine(spec, copy.deepcopy(model).to(dtype_of(spec)), budget).run(prompts, LABELS)
    with torch.inference_mode():
        expected = [
            model(torch.tensor([p.token_ids]), logits_to_keep=1).logits[0, -1, list(LABELS.ids)] for p in prompts
        ]
    shares = torch.stack(expected).softmax(-1), torch.tensor([each.logprobs for each in found]).softmax(-1)
    return float((shares[0] - shares[1]).abs().max())


def seconds_in_actors(folder: Path, spec: ModelSpec, prompts: list[Prompt]) -> dict[str, float]:
    from farm.cluster.connection import Cluster
    from farm.cluster.footprint import footprint
    from farm.cluster.pool import ActorPool
    from farm.engines.jobs import Job
    from farm.engines.profile import read_profile

    profile, found = read_profile(folder), {}
    with closing(Cluster(folder / "home")) as cluster:
        for engine in ("torch", "vllm"):
            hosted = replace(spec, model=str(folder), engine=engine)
            size = footprint(hosted, profile)
            pool = ActorPool(cluster, [size], SimpleNamespace(note=lambda _: None))
            warm_up, jobs = ([Job(hosted, each, LABELS) for each in some] for some in (random_prompts(8, 1), prompts))
            list(pool.run(warm_up))
            found[f"{engine} in a Ray actor"] = seconds_of(lambda: list(pool.run(jobs)), "cpu")  # noqa: B023
            pool.unload()
    return found


def time_twin(
    name: str, spec: ModelSpec, budget: DeviceBudget, prompts: list[Prompt], toy: bool
) -> tuple[int, dict[str, float]]:
    """Its parameters outside the embeddings, and the seconds that each way takes for the prompts."""
    device = budget.device
    model = twin(name, spec, device, toy)
    weights = sum(each.numel() for each in model.base_model.layers.parameters())

    def generate(some: list[Prompt]) -> None:
        for prompt in some:
            model.generate(torch.tensor([prompt.token_ids], device=device), do_sample=False, max_new_tokens=NEW_TOKENS)

    generate(prompts[:1])
    few = prompts[:3]
    seconds = {"generate": seconds_of(lambda: generate(few), device) * len(prompts) / len(few)}
    with TemporaryDirectory() as folder:
        if has_peers := bool(find_spec("ray") and find_spec("vllm")):
            model.save_pretrained(folder)
        engine = TorchEngine(spec, model, budget)
        engine.run(random_prompts(len(prompts) // 4 + 1, seed=1), LABELS)
        seconds["torch engine"] = seconds_of(lambda: engine.run(prompts, LABELS), device)
        return weights, seconds | (seconds_in_actors(Path(folder), spec, prompts) if has_peers else {})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--claims", type=int, default=1024)
    parser.add_argument("--toy", action="store_true", help="tiny twins on any device, to test this script")
    parser.add_argument("--models", nargs="+", choices=SEVEN, default=list(SEVEN))
    options = parser.parse_args()
    device: DeviceKind = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cpu" and not options.toy:
        parser.error("there is no CUDA device; --toy tests the script without one")
    spec = ModelSpec("twin", "random", "chat", "torch", "bfloat16" if device == "cuda" else "float32", CONTEXT)
    budget = DeviceBudget(device, torch.get_num_threads(), kv_cache_tokens=65536)
    prompts, rate = random_prompts(options.claims, seed=0), matrix_rate(spec, device, 256 if options.toy else 8192)
    tokens, card = sum(len(p.token_ids) for p in prompts), torch.cuda.get_device_name() if device == "cuda" else "CPU"
    print(f"{card}: {rate / 1e12:.3g} TFLOP/s in a {spec.precision} matrix product; {tokens:,} tokens")

    work, agrees = 0, True
    totals: dict[str, float] = {}
    for name in options.models:
        gaps = {p: gap_to_cpu(name, replace(spec, precision=p), budget, options.toy) for p in TOLERANCE}
        agrees &= all(gap <= TOLERANCE[precision] for precision, gap in gaps.items())
        weights, seconds = time_twin(name, spec, budget, prompts, options.toy)
        torch.cuda.empty_cache()
        work += 2 * weights * tokens
        totals = {way: totals.get(way, 0) + spent for way, spent in seconds.items()}
        share = 2 * weights * tokens / seconds["torch engine"] / rate
        print(
            f"{name}: {share:.0%} of that rate; gap to the CPU",
            *(f"{g:.1e} in {p}" for p, g in gaps.items()),
            flush=True,
        )
    for way, spent in totals.items():
        speed_up = f"{totals['generate'] / spent:.1f} times generate at {NEW_TOKENS} new tokens"
        print(f"{way}: {len(prompts) / spent:.3g} claims a second, {work / spent / rate:.0%} of that rate, {speed_up}")
    print("Every twin agrees with the CPU." if agrees else "Some twin DIFFERS from the CPU.")
    return not agrees


if __name__ == "__main__":
    sys.exit(main())

"""Times random-weight twins of the shipped causal models on the torch engine, and checks a GPU against the CPU.

It needs only torch and transformers, and downloads nothing. The twins of `small` read answers through a head, and
those of the paper's seven read claims for their label tokens.
"""

import argparse
import copy
import random
import sys
from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate
from typing import Any

import safetensors.torch
import torch
import transformers as hf

from farm.bench.matrix import matrix_rate, seconds_of
from farm.engines.base import (
    CLASSES,
    Adapter,
    DeviceBudget,
    DeviceKind,
    Judgment,
    Labels,
    ModelSpec,
    Precision,
    Prompt,
    Sentences,
)
from farm.engines.torch_engine import TorchEngine, dtype_of
from scripts.benchmarks.twins import SEVEN, SMALL, twin_config

LABELS, CONTEXT = Labels((1, 2)), 4096
TOLERANCE: dict[Precision, float] = {"float32": 1e-3, "bfloat16": 0.1}
TOY = {"num_hidden_layers": 1, "hidden_size": 128, "intermediate_size": 64, "num_attention_heads": 2}


def twin(name: str, spec: ModelSpec, device: str, **changed: int) -> tuple[ModelSpec, Any]:
    config = twin_config(name, CONTEXT, **changed)
    config.num_key_value_heads = min(config.num_key_value_heads, config.num_attention_heads)
    torch.manual_seed(0)
    if name in SMALL:
        head = safetensors.torch.save(torch.nn.Linear(2 * config.hidden_size, len(CLASSES)).state_dict())
        spec = replace(spec, adapter=Adapter(f"{name} {config.hidden_size}".encode(), config.num_hidden_layers, head))
    with torch.device(device):
        return spec, (hf.AutoModel if spec.adapter else hf.AutoModelForCausalLM).from_config(
            config, dtype=dtype_of(spec)
        )


def random_prompts(name: str, count: int, seed: int, *, shares: bool = False) -> list[Prompt]:
    """An answer has seven sentences on 800 tokens of evidence or so, and a claim about 250 tokens in all."""
    draw, prompts = random.Random(seed), list[Prompt]()
    for _ in range(count):
        segments = min(100, int(draw.lognormvariate(3.4 if name in SMALL else 2.1, 0.4)) + 1)
        lengths = [25] * segments + [draw.randint(10, 40) for _ in range(7 if name in SMALL else 1)]
        edges = (0, *accumulate(lengths))
        tokens = tuple(draw.randrange(3, 1000) for _ in range(edges[-1]))
        tokens = prompts[0].token_ids[:25] + tokens[25:] if shares and prompts else tokens
        prompts.append(Prompt(tokens, (), (25, edges[segments]), edges[: segments + 1], edges[segments:]))
    return prompts


def asker(spec: ModelSpec, model: Any, budget: DeviceBudget) -> Callable[[list[Prompt]], list[Judgment]]:
    engine = TorchEngine(spec, model, budget)
    return lambda prompts: engine.run(prompts, Sentences() if spec.adapter else LABELS)


def gap(found: list[Judgment], expected: list[Judgment]) -> float:
    """The largest in the probability of a class or a label."""
    one, other = (torch.tensor([it.logprobs for it in each]) for each in (found, expected))
    width = 2 if one.shape[1] == 2 else 4
    return float((one.view(-1, width).softmax(-1) - other.view(-1, width).softmax(-1)).abs().max())


def gaps_to_cpu(name: str, spec: ModelSpec, budget: DeviceBudget, sizes: dict[str, int]) -> dict[Precision, float]:
    """On two layers. The prompts share their start, to take that path too."""
    sizes = {"num_hidden_layers": 2, "vocab_size": 1000} | sizes
    exact, model = twin(name, replace(spec, precision="float32"), "cpu", **sizes)
    prompts = random_prompts(name, 3, seed=2, shares=True)
    expected = asker(exact, copy.deepcopy(model), DeviceBudget(threads=budget.threads))(prompts)
    specs = {precision: replace(exact, precision=precision) for precision in TOLERANCE}
    return {
        precision: gap(asker(it, copy.deepcopy(model).to(dtype_of(it)), budget)(prompts), expected)
        for precision, it in specs.items()
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=512)
    parser.add_argument("--toy", action="store_true", help="tiny twins on any device, to test this script")
    parser.add_argument("--models", nargs="+", choices=SMALL | SEVEN, default=list(SMALL))
    options = parser.parse_args()
    device: DeviceKind = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cpu" and not options.toy:
        parser.error("there is no CUDA device; --toy tests the script without one")
    plain = ModelSpec("twin", "random", "chat", "torch", "bfloat16" if device == "cuda" else "float32", CONTEXT)
    budget, sizes = DeviceBudget(device, torch.get_num_threads(), compiles=True), TOY if options.toy else {}
    rate = matrix_rate(device, plain.precision, budget.threads)
    card = torch.cuda.get_device_name() if device == "cuda" else "CPU"
    print(f"{card}: {rate / 1e12:.3g} TFLOP/s in a {plain.precision} matrix product", flush=True)
    work, spent, agrees = 0, 0.0, True
    for name in options.models:
        gaps = gaps_to_cpu(name, plain, budget, sizes)
        torch.compiler.reset()
        spec, model = twin(name, plain, device, **sizes)
        ask, prompts = asker(spec, model, budget), random_prompts(name, options.rows, seed=0)
        first = seconds_of(lambda: ask(random_prompts(name, options.rows // 4 + 1, seed=1)), device)  # noqa: B023
        seconds = seconds_of(lambda: ask(prompts), device)  # noqa: B023
        # A few prompts alone run in layers that are not compiled.
        compiled = gap(ask(prompts)[:3], ask(prompts[:3]))
        agrees &= compiled <= TOLERANCE["bfloat16"] and all(
            it <= TOLERANCE[precision] for precision, it in gaps.items()
        )
        weights = sum(each.numel() for each in model.base_model.layers.parameters())
        its = 2 * weights * sum(len(prompt.token_ids) for prompt in prompts)
        work, spent = work + its, spent + seconds
        print(
            f"{name}: {len(prompts) / seconds:.0f} rows a second, {its / seconds / rate:.0%} of that rate,",
            f"{first:.0f} s to warm up; gap to the CPU",
            *(f"{it:.1e} in {precision}," for precision, it in gaps.items()),
            f"and {compiled:.1e} from compiling",
            flush=True,
        )
    print(f"Together: {options.rows / spent:.3g} rows a second, {work / spent / rate:.0%} of that rate.")
    print("Every twin agrees with the CPU." if agrees else "Some twin DIFFERS from the CPU.")
    return not agrees


if __name__ == "__main__":
    sys.exit(main())

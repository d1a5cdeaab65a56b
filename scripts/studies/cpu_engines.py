"""Sets the `torch` engine, ONNX Runtime and OpenVINO against plain float32 transformers, on one CPU thread.

    pip install onnx onnxruntime openvino
    python scripts/studies/cpu_engines.py CLAIMS MEMBER WORK [--limit N] [--timed N] [--ways WAY...]

MEMBER is one of `small`, with its adapter, and WORK is a folder for the exported models. Times are CPU seconds.
A label is kept if the member's vote, PASS or not, is that of float32.
"""

import argparse
import os
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from farm.claims.reading import read_claims
from farm.cluster.hardware import survey
from farm.config.committees import load_committee
from farm.config.policies import load_policy
from farm.engines.adapter_head import replace_head
from farm.engines.base import DeviceBudget, Precision, Prompt
from farm.engines.cpu_tuning import keep_freed_memory
from farm.engines.hub import fetch
from farm.engines.profile import AUTO_CLASSES, read_config
from farm.engines.registry import load_engine
from farm.judging.asking import askings
from farm.judging.models import resolve_model
from farm.judging.segments import segments_of, text_of

Way = Callable[[Sequence[Prompt]], list[float]]
"""From prompts to their probabilities of support."""
WAYS = ("torch:bfloat16", "torch:int8", "onnxruntime:float32", "onnxruntime:int8", "openvino:bfloat16")

# Both peers report their use unless told not to. OpenVINO falls back on a stub where this import fails.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None


class Plain(torch.nn.Module):
    """From one prompt's tokens to the logits of its answer. The peers export this."""

    def __init__(self, model: Any, kind: str) -> None:
        super().__init__()
        self.model, self.kind = model, kind

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        if self.kind == "nli":
            return self.model(input_ids=tokens).logits[0]
        start = {"decoder_input_ids": torch.zeros_like(tokens[:, :1])} if self.kind == "seq2seq" else {}
        return self.model(input_ids=tokens, use_cache=False, **start).logits[0, -1]


def one_at_a_time(logits_of: Callable[[torch.Tensor], Any]) -> Way:
    def support(prompt: Prompt) -> float:
        return float(torch.as_tensor(logits_of(torch.tensor([prompt.token_ids]))).float().softmax(-1)[0])

    return lambda prompts: list(map(support, prompts))


class Study:
    def __init__(self, claims: Path, name: str, limit: int, work: Path) -> None:
        small = load_committee("small")
        [self.entry] = (each for each in small.assessors if each.name == name)
        model = resolve_model(self.entry, small.folder, survey())
        self.spec, self.work = model.spec, work / name
        self.asking, _ = askings(model, load_policy("default").inference)
        contents = (row.content for row in read_claims(claims).rows if row.content)
        texts = [self.asking.text(text_of(tuple(segments_of(it.snapshot, ()))), it.claim) for it in contents]
        prompts = model.tokenizer.encode(texts)
        self.prompts = list(islice((each for each in prompts if len(each.token_ids) <= 512), limit))
        self.example = torch.tensor([self.prompts[0].token_ids])
        folder = fetch(self.spec.model, self.spec.revision, weights=True)
        config = read_config(folder, self.spec.adapter.layers)
        loaded = AUTO_CLASSES[self.spec.kind].from_pretrained(folder, config=config, dtype=torch.float32)
        replace_head(loaded, self.spec.kind, self.spec.adapter)
        self.module = Plain(loaded, self.spec.kind).eval().requires_grad_(False)

    def on_torch(self, precision: Precision) -> Way:
        run = partial(
            load_engine(replace(self.spec, precision=precision), DeviceBudget()).run, readout=self.asking.readout
        )
        return lambda prompts: [float(torch.tensor(each.logprobs[0]).exp()) for each in run(prompts)]

    def on_onnxruntime(self, precision: Precision) -> Way:
        import onnxruntime
        from onnxruntime.quantization import quantize_dynamic

        self.work.mkdir(parents=True, exist_ok=True)
        exported, path = self.work / "float32.onnx", self.work / f"{precision}.onnx"
        if not exported.exists():
            shape: dict[str, Any] = {"input_names": ["tokens"], "dynamic_axes": {"tokens": {1: "length"}}}
            torch.onnx.export(self.module, (self.example,), str(exported), dynamo=False, opset_version=17, **shape)
        if not path.exists():
            quantize_dynamic(exported, path, ["MatMul"], per_channel=True, use_external_data_format=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        return one_at_a_time(lambda tokens: session.run(None, {"tokens": tokens.numpy()})[0])

    def on_openvino(self, _: Precision) -> Way:
        import openvino

        graph = openvino.convert_model(self.module, example_input=self.example, input=[[1, -1]])
        settings = {"INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False, "INFERENCE_PRECISION_HINT": "bf16"}
        compiled = openvino.Core().compile_model(graph, "CPU", settings)
        return one_at_a_time(lambda tokens: compiled(tokens.numpy())[0])

    def passes(self, support: float) -> bool:
        return self.entry.calibration.fitted(support) > self.entry.calibration.pass_from


def seconds(way: Way, prompts: Sequence[Prompt]) -> float:
    start = time.process_time()
    way(prompts)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("claims", type=Path)
    parser.add_argument("member")
    parser.add_argument("work", type=Path)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--limit", type=int, default=100, help="the claims whose labels are compared")
    parser.add_argument("--timed", type=int, default=8, help="how many of them are timed")
    given = parser.parse_args()
    torch.set_num_threads(1)
    # The torch engine sets this for the whole process, so every way gets it from the start.
    keep_freed_memory()
    study = Study(given.claims, given.member, given.limit, given.work)
    plain, timed = one_at_a_time(study.module), study.prompts[: given.timed]
    expected = plain(study.prompts)
    theirs = seconds(plain, timed)
    print("| Member | Way | Times as fast | Labels kept | Largest gap |\n" + "|---" * 5 + "|")
    for name in given.ways:
        engine, precision = name.split(":")
        way = getattr(study, f"on_{engine}")(precision)
        pairs = list(zip(way(study.prompts), expected, strict=True))
        kept, gap = sum(study.passes(a) == study.passes(b) for a, b in pairs), max(abs(a - b) for a, b in pairs)
        print(
            f"| {given.member} | {name} | {theirs / seconds(way, timed):.1f} | {kept} of {len(pairs)} | {gap:.3f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()

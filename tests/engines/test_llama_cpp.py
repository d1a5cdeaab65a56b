"""A real llama.cpp server on loopback, with a real model. `.ci/run` installs it from conda-forge."""

import json
import os
import shutil
import subprocess
from contextlib import suppress

import gguf
import httpx
import pyarrow.parquet as pq
import pytest
import safetensors.torch

from farm.config.policies import load_policy
from farm.engines.base import DeviceBudget
from farm.engines.checkpoints.hub import fetch
from farm.engines.jobs import TimedJudgment
from farm.engines.prompts.reading import load_text_engine
from farm.judging.reading.asking import askings
from tests.support.cli import astral, bare_policy, write_committee, write_lines
from tests.support.servers import free_port, wait_for
from tests.support.twins import SMOLLM, model_of

SERVER = shutil.which("llama-server")
pytestmark = pytest.mark.skipif(not SERVER and not os.environ.get("CI"), reason="llama-server is not installed")


def write_gguf(folder, path):
    config = json.loads((folder / "config.json").read_text())
    layers, heads = (
        config["num_hidden_layers"],
        {"q": config["num_attention_heads"], "k": config["num_key_value_heads"]},
    )
    writer, names = gguf.GGUFWriter(path, "llama"), gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(layers)
    writer.add_head_count(heads["q"])
    writer.add_head_count_kv(heads["k"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    tokens, controls = sorted(vocabulary := tokenizer["model"]["vocab"], key=vocabulary.get), tokenizer["added_tokens"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if at < len(controls) else 1 for at in range(len(tokens))])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)
    for name, tensor in safetensors.torch.load_file(folder / "model.safetensors").items():
        if count := heads.get(name.split(".")[-2].removesuffix("_proj")):
            # llama.cpp rotates neighbouring channels, where transformers rotates the two halves.
            tensor = tensor.reshape(count, 2, -1, tensor.shape[1]).transpose(1, 2).reshape(tensor.shape)
        stored = tensor.half() if tensor.dim() > 1 else tensor.float()
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), stored.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def test_it_votes_as_the_same_model_does_here_and_a_prompt_past_its_context_is_no_vote():
    write_gguf(fetch(*SMOLLM, weights=True), "smol.gguf")
    port, claim, evidence = free_port(), "The cat is asleep.", "The cat is sleeping on the sofa."
    options = "--model", "smol.gguf", "--host", "127.0.0.1", "--port", str(port), "--ctx-size", "256", "--threads", "1"
    rows = [{"claim": claim, "evidence": each} for each in (evidence, " ".join(f"Cat {n} ran." for n in range(90)))]
    seat = {"name": "smol", "family": "f", "engine": "openai", "url": f"http://127.0.0.1:{port}/v1", "model": "smol"}
    with subprocess.Popen([SERVER, *options, "--parallel", "1"], stderr=subprocess.DEVNULL) as server:

        def is_up():
            assert server.poll() is None
            with suppress(httpx.TransportError):
                return httpx.get(f"http://127.0.0.1:{port}/health").is_success

        try:
            wait_for(is_up)
            options = "--committee", write_committee([seat]), *bare_policy(), "--out", "run"
            assert astral("verify", write_lines("claims.jsonl", rows), *options).status == 0
        finally:
            server.terminate()
    short, long = (row for row in pq.read_table("run/judgments.parquet").to_pylist() if row["triaged_passage"] is None)
    model = model_of(*SMOLLM, precision="float32")
    asking, _ = askings(model, load_policy("default").inference)
    [here] = load_text_engine(model.spec, DeviceBudget()).run([asking.text(evidence, claim)], asking.readout)
    assert short["windows"][0]["probability"] == pytest.approx(
        asking.read(TimedJudgment(here, 0))[0].probability, abs=0.03
    )
    assert long["label"] is None
    assert "context" in long["silence"]

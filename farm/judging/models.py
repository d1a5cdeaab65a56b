"""Settles what an assessor's entry leaves open: revision, engine, precision and context."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from farm.cluster.hardware import Device
from farm.cluster.placement import Footprint, footprint
from farm.config.committees import AssessorConfig
from farm.engines.base import ModelKind, ModelSpec, Precision
from farm.engines.hub import fetch, pinned_revision
from farm.engines.profile import Profile, read_profile
from farm.errors import InputError
from farm.judging.tokenizing import Tokenizer

# Longer prompts cost memory out of proportion, so a committee file has to ask for them.
DEFAULT_CONTEXT = 4096


@dataclass(frozen=True)
class Model:
    spec: ModelSpec
    profile: Profile
    tokenizer: Tokenizer

    @property
    def footprint(self) -> Footprint:
        profile = self.profile
        return footprint(self.spec, profile.parameters, profile.head_parameters, profile.kv_values_per_token)


def fast_precision(kind: ModelKind, devices: Sequence[Device]) -> Precision:
    if all(device.bfloat16 for device in devices):
        return "bfloat16"
    # CPUs run 16 bits far slower than 32, and T5 overflows in float16.
    return "float16" if kind == "chat" and devices[0].kind != "cpu" else "float32"


def resolve_model(assessor: AssessorConfig, committee_folder: Path, devices: Sequence[Device]) -> Model:
    """This reads the config and the tokenizer, and loads no weights."""
    name = _name_or_folder(assessor, committee_folder)
    folder = fetch(name, assessor.revision, weights=False)
    try:
        profile = read_profile(folder)
        tokenizer = Tokenizer(folder, profile.kind)
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{assessor.name}: {name} is no chat, seq2seq or NLI model that loads: {cause}") from error

    limit = min(profile.positions or tokenizer.max_length, tokenizer.max_length)
    # With relative positions, as in T5, the tokenizer's length is only advice.
    if assessor.context and profile.positions and assessor.context > profile.positions:
        raise InputError(f"{assessor.name}: `context` is over the model's limit of {profile.positions}")
    has_vllm = all(device.has_vllm for device in devices)
    if assessor.engine == "vllm" and profile.kind != "chat":
        raise InputError(f"{assessor.name}: vllm serves only chat models; use torch for a {profile.kind} model")
    if assessor.engine == "vllm" and not has_vllm:
        raise InputError(f"{assessor.name}: vLLM is not installed; install the `vllm` extra, or use torch")
    suits_vllm = has_vllm and profile.kind == "chat" and devices[0].kind == "cuda"
    on_vllm = assessor.engine == "vllm" or (assessor.engine == "auto" and suits_vllm)
    precision = assessor.precision
    if precision == "int8" and (on_vllm or not all(device.int8 for device in devices)):
        precision = None
    spec = ModelSpec(
        model=name,
        revision=pinned_revision(name, folder),
        kind=profile.kind,
        engine="vllm" if on_vllm else "torch",
        precision=precision or fast_precision(profile.kind, devices),
        context=assessor.context or min(limit, DEFAULT_CONTEXT),
    )
    return Model(spec, profile, tokenizer)


def _name_or_folder(assessor: AssessorConfig, committee_folder: Path) -> str:
    name = assessor.model or ""
    folder = committee_folder / Path(name).expanduser()
    if folder.is_dir():
        return str(folder.resolve())
    if name.startswith(("/", ".", "~")):
        raise InputError(f"{assessor.name}: there is no model folder at {folder}")
    return name

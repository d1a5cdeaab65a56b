"""Seats a local model, and settles what its entry leaves open: revision, engine, precision and context."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from farm.cluster.hardware import Device
from farm.cluster.placement import Footprint, footprint
from farm.config.committees import AssessorConfig
from farm.config.policies import Inference
from farm.engines.base import Generation, Labels, ModelKind, ModelSpec, Precision, Readout
from farm.engines.hub import fetch, pinned_revision
from farm.engines.profile import Profile, read_profile
from farm.engines.registry import AUTO, ENGINES, REFERENCE
from farm.errors import InputError
from farm.judging.adapters import CLASSES, AdapterCard, read_adapter
from farm.judging.model_assessor import ModelAssessor
from farm.judging.runner import ModelRunner
from farm.judging.tokenizing import Tokenizer

# Longer prompts cost memory out of proportion, so a committee file has to ask for them.
DEFAULT_CONTEXT = 4096


@dataclass(frozen=True)
class LocalModel:
    spec: ModelSpec
    profile: Profile
    tokenizer: Tokenizer
    card: AdapterCard | None = None

    @property
    def footprint(self) -> Footprint:
        profile = self.profile
        return footprint(self.spec, profile.parameters, profile.head_parameters, profile.kv_values_per_token)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.profile.classes if self.card is None else CLASSES

    def label_readout(self, words: tuple[str, str], max_new_tokens: int) -> tuple[Readout, tuple[int, ...]]:
        yes, no = map(self.tokenizer.spellings, words)
        if not (yes and no):
            raise InputError(f"{self.spec.model} has no single token for '{words[bool(yes)]}'")
        return Labels(yes + no), tuple(range(len(yes)))

    def generation_readout(self, max_new_tokens: int) -> Readout:
        return Generation(max_new_tokens, tuple(sorted({*self.profile.stop_ids, *self.tokenizer.end_ids})))


class LocalAssessor(ModelAssessor):
    def __init__(self, config: AssessorConfig, folder: Path, inference: Inference, runner: ModelRunner) -> None:
        model = resolve_model(config, folder, runner.devices, adapted=inference.grounding is not None)
        self._folder = folder
        runner.host(model.footprint)
        super().__init__(config, model, inference)

    def pinned(self) -> AssessorConfig:
        # A folder's revision is the hash of its files, which a committee file cannot ask for.
        commit = {} if Path(self.spec.model).is_absolute() else {"revision": self.spec.revision}
        adapter = {"adapter": str((self._folder / self.config.adapter).resolve())} if self.config.adapter else {}
        return self.config.model_copy(update={"model": self.spec.model, **commit, **adapter})


def fast_precision(kind: ModelKind, devices: Sequence[Device]) -> Precision:
    if all(device.bfloat16 for device in devices):
        return "bfloat16"
    # A CPU without bfloat16 instructions runs 16 bits far slower than 32, and T5 overflows in float16.
    return "float16" if kind == "chat" and devices[0].kind != "cpu" else "float32"


def resolve_model(
    assessor: AssessorConfig,
    committee_folder: Path,
    devices: Sequence[Device],
    *,
    adapted: bool = True,
    embeds: bool = False,
) -> LocalModel:
    """This reads the config and the tokenizer, and loads no weights. Unless `adapted`, it leaves any adapter off."""
    name, file = (
        _name_or_folder(assessor, committee_folder),
        read_adapter(assessor, committee_folder) if adapted else None,
    )
    folder = fetch(name, assessor.revision, weights=False)
    revision = pinned_revision(name, folder)
    if file is not None and file.card.revision != revision:
        raise InputError(f"{assessor.name}: its adapter was trained for revision {file.card.revision}, not {revision}")
    try:
        profile = read_profile(folder, file.card.layers if file else None, embeds=embeds)
        tokenizer = Tokenizer(folder, profile.kind)
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{assessor.name}: {name} is no chat, seq2seq or NLI model that loads: {cause}") from error

    limit = min(profile.positions or tokenizer.max_length, tokenizer.max_length)
    # With relative positions, as in T5, the tokenizer's length is only advice.
    if assessor.context and profile.positions and assessor.context > profile.positions:
        raise InputError(f"{assessor.name}: `context` is over the model's limit of {profile.positions}")
    engine, precision = _choose_engine(assessor, profile.kind, devices, adapted=file is not None), assessor.precision
    if precision == "int8" and not (ENGINES[engine].has_int8 and all(device.int8 for device in devices)):
        precision = None
    spec = ModelSpec(
        model=name,
        revision=revision,
        kind=profile.kind,
        engine=engine,
        precision=precision or fast_precision(profile.kind, devices),
        context=assessor.context or min(limit, DEFAULT_CONTEXT),
        adapter=file.adapter if file else None,
    )
    return LocalModel(spec, profile, tokenizer, file.card if file else None)


def _choose_engine(assessor: AssessorConfig, kind: ModelKind, devices: Sequence[Device], *, adapted: bool) -> str:
    def obstacle(name: str) -> str | None:
        if adapted and not ENGINES[name].has_adapters:
            return f"{name} takes no adapter; use {REFERENCE}"
        if kind not in ENGINES[name].kinds:
            return f"{name} serves only {' and '.join(ENGINES[name].kinds)} models; use {REFERENCE} for a {kind} model"
        if not all(name in device.engines for device in devices):
            return f"{name} is not installed; install the `{name}` extra, or use {REFERENCE}"
        return None

    if assessor.engine == AUTO:
        preferred = (name for name, entry in ENGINES.items() if devices[0].kind in entry.automatic_on)
        return next((name for name in preferred if obstacle(name) is None), REFERENCE)
    if (cause := obstacle(assessor.engine)) is not None:
        raise InputError(f"{assessor.name}: {cause}")
    return assessor.engine


def _name_or_folder(assessor: AssessorConfig, committee_folder: Path) -> str:
    name = assessor.model or ""
    # Unlike `Path`'s methods, these take an unknown user's home and a name that is too long.
    folder = committee_folder / os.path.expanduser(name)  # noqa: PTH111
    if os.path.isdir(folder):  # noqa: PTH112
        return str(folder.resolve())
    if name.startswith(("/", ".", "~")):
        raise InputError(f"{assessor.name}: there is no model folder at {folder}")
    return name

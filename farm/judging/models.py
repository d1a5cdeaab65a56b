"""A local model, with all that its entry leaves open settled: revision, engine, precision and context."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from pathlib import Path

from jinja2 import TemplateError

from farm.cluster.footprint import Footprint, footprint
from farm.cluster.hardware import Device
from farm.config.committees import AssessorConfig, OwnPrompt
from farm.engines.base import Generation, Labels, ModelKind, ModelSpec, Precision, Readout
from farm.engines.checkpoints.cutting import bytes_to_download
from farm.engines.checkpoints.hub import fetch, pinned_revision
from farm.engines.checkpoints.profile import Profile, read_profile
from farm.engines.prompts.tokenizing import Tokenizer, longest_input
from farm.engines.registry import AUTO, ENGINES, REFERENCE
from farm.errors import InputError
from farm.judging.heads import HeadFile, read_head
from farm.judging.reading.asking import LEAST_LABEL_MASS, OwnAsking, class_of

# Longer prompts cost memory out of proportion, so a committee file has to ask for them.
DEFAULT_CONTEXT, DEFAULT_THINKING_TOKENS = 4096, 2048
# A large vocabulary takes seconds to load, and every committee of a process has the same helpers.
_helpers_tokenizer = lru_cache(maxsize=4)(Tokenizer)


@dataclass(frozen=True)
class LocalModel:
    spec: ModelSpec
    profile: Profile
    load_tokenizer: Callable[[], Tokenizer]
    head: HeadFile | None = None
    named_classes: tuple[str, ...] = ()
    own_prompt: OwnAsking | None = None
    least_label_mass: float = LEAST_LABEL_MASS
    is_helper: bool = False

    @property
    def tokenizer(self) -> Tokenizer:
        """Of a helper or a member with a head, only the actor needs it."""
        return self.load_tokenizer()

    @property
    def footprint(self) -> Footprint:
        return footprint(self.spec, self.profile, is_helper=self.is_helper)

    @property
    def bytes_to_download(self) -> int:
        return bytes_to_download(self.spec, self.profile.stored_bytes)

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(map(class_of, self.named_classes or self.profile.classes))

    def label_readout(self, words: tuple[str, str], max_new_tokens: int) -> tuple[Readout, tuple[int, ...]]:
        yes, no = map(self.tokenizer.spellings, words)
        if not (yes and no):
            raise InputError(f"{self.spec.model} has no single token for '{words[bool(yes)]}'")
        return Labels(yes + no), tuple(range(len(yes)))

    def generation_readout(self, max_new_tokens: int) -> Readout:
        return Generation(max_new_tokens, tuple(sorted({*self.profile.stop_ids, *self.tokenizer.end_ids})))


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
    is_helper: bool = False,
    load_tokenizer: Callable[..., Tokenizer] = Tokenizer,
) -> LocalModel:
    """This reads the config, and loads no weights. Unless `adapted`, it leaves any head off."""
    name, file = (
        _name_or_folder(assessor, committee_folder),
        read_head(assessor, committee_folder) if adapted else None,
    )
    folder = fetch(name, assessor.revision, weights=False)
    revision = pinned_revision(name, folder)
    if file is not None and file.card.revision != revision:
        raise InputError(f"{assessor.name}: its head was trained for revision {file.card.revision}, not {revision}")
    try:
        profile = read_profile(folder, file.card.layers if file else None, embeds=embeds)
        longest, tokenizer = longest_input(folder), partial(cache(load_tokenizer), folder, profile.kind)
        thinking_tokens = 0 if file else assessor.thinking_tokens or 0
        # A member that is asked by prompts loads its tokenizer here, so that a faulty one is named at once.
        must_think = not (file or is_helper) and tokenizer(thinks=thinking_tokens > 0).must_think
        if must_think and assessor.thinking_tokens is None and not assessor.prompt:
            thinking_tokens = DEFAULT_THINKING_TOKENS
        tokenizer = partial(tokenizer, thinks=thinking_tokens > 0)
    except (OSError, ValueError, TemplateError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{assessor.name}: {name} is no chat, seq2seq or NLI model that loads: {cause}") from error

    if file is not None and not file.suits(profile):
        raise InputError(f"{assessor.name}: its head was made for another model")
    limit = min(profile.positions or longest, longest)
    # With relative positions, as in T5, the tokenizer's length is only advice.
    if assessor.context and profile.positions and assessor.context > profile.positions:
        raise InputError(f"{assessor.name}: `context` is over the model's limit of {profile.positions}")
    engine, precision = _choose_engine(assessor, profile, devices), assessor.precision
    if precision == "int8" and not (ENGINES[engine].has_int8 and all(device.int8 for device in devices)):
        precision = None
    if precision == "fp8" and (profile.quantisation or any(it.capability < ENGINES[engine].fp8_from for it in devices)):
        precision = None
    if precision is None and profile.quantisation in ("awq", "gptq") and devices[0].kind == "cuda":
        # Only their newer kernels take bfloat16.
        precision = "float16"
    if assessor.classes and len(assessor.classes) != len(profile.classes):
        raise InputError(
            f"{assessor.name}: `classes` names {len(assessor.classes)}, and its model has {len(profile.classes)}"
        )
    context = assessor.context or min(limit, DEFAULT_CONTEXT + thinking_tokens)
    if assessor.thinking_tokens is None:
        thinking_tokens = min(thinking_tokens, context // 2)
    spec = ModelSpec(
        model=name,
        revision=revision,
        kind=profile.kind,
        engine=engine,
        precision=precision or fast_precision(profile.kind, devices),
        context=context,
        adapter=file.adapter if file else None,
        thinking_tokens=thinking_tokens,
        is_pickled=assessor.pickled,
    )
    own = None if assessor.prompt is None else _own_asking(assessor.name, assessor.prompt, tokenizer(), profile)
    mass = LEAST_LABEL_MASS if assessor.least_label_mass is None else assessor.least_label_mass
    return LocalModel(spec, profile, tokenizer, file, tuple(assessor.classes or ()), own, mass, is_helper)


def helper_model(
    name: str, model: str, revision: str, devices: Sequence[Device], *, embeds: bool = False
) -> LocalModel:
    entry = AssessorConfig(name=name, family=name, model=model, revision=revision, precision="int8")
    return resolve_model(entry, Path.cwd(), devices, embeds=embeds, is_helper=True, load_tokenizer=_helpers_tokenizer)


def _own_asking(name: str, prompt: OwnPrompt, tokenizer: Tokenizer, profile: Profile) -> OwnAsking:
    try:
        template = prompt.template or tokenizer.chat_as_template(prompt.messages or (), prompt.arguments)
    except (TemplateError, ValueError, TypeError) as error:
        raise InputError(f"{name}: its chat template does not take these `messages`: {error}") from error
    if not ("$evidence" in template and "$claim" in template):
        raise InputError(f"{name}: its chat template leaves out the evidence or the claim of these `messages`")
    if (profile.kind == "nli") != (prompt.supported is None):
        raise InputError(f"{name}: a classifier's prompt has no `supported` or `unsupported`, and any other needs both")
    labels = [
        () if each is None else (each,) if isinstance(each, int) else tokenizer.spellings(each)
        for each in (prompt.supported, prompt.unsupported)
    ]
    if profile.kind != "nli" and not (
        all(labels) and all(0 <= at < tokenizer.vocabulary for its in labels for at in its)
    ):
        raise InputError(f"{name}: its vocabulary has no single token for `supported` or for `unsupported`")
    return OwnAsking(template + prompt.reply_start, *labels)


def _choose_engine(assessor: AssessorConfig, profile: Profile, devices: Sequence[Device]) -> str:
    kind = profile.kind

    def obstacle(name: str) -> str | None:
        if profile.quantisation and not ENGINES[name].is_for_large_models:
            return f"its weights are {profile.quantisation}, which only vLLM runs; install the `vllm` extra"
        if assessor.pickled and name != REFERENCE:
            return f"{name} reads no pickled weights; use {REFERENCE}"
        if kind not in ENGINES[name].kinds:
            return f"{name} serves only {' and '.join(ENGINES[name].kinds)} models; use {REFERENCE} for a {kind} model"
        if not all(name in device.engines for device in devices):
            return f"{name} is not installed; install the `{name}` extra, or use {REFERENCE}"
        if any(0 < device.capability < ENGINES[name].least_capability for device in devices):
            return f"{name} needs compute capability {ENGINES[name].least_capability} or more; use {REFERENCE}"
        return None

    chosen = assessor.engine
    if chosen == AUTO:
        preferred = (
            name
            for name, it in ENGINES.items()
            if devices[0].kind in it.automatic_on or (profile.quantisation and it.is_for_large_models)
        )
        chosen = next((name for name in preferred if obstacle(name) is None), REFERENCE)
    if (cause := obstacle(chosen)) is not None:
        raise InputError(f"{assessor.name}: {cause}")
    return chosen


def _name_or_folder(assessor: AssessorConfig, committee_folder: Path) -> str:
    name = assessor.model or ""
    # Unlike `Path`'s methods, these take an unknown user's home and a name that is too long.
    folder = committee_folder / os.path.expanduser(name)  # noqa: PTH111
    if os.path.isdir(folder):  # noqa: PTH112
        return str(folder.resolve())
    if name.startswith(("/", ".", "~")):
        raise InputError(f"{assessor.name}: there is no model folder at {folder}")
    return name

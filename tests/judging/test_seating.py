"""Models that are unlike the paper's, as tiny twins with random weights."""

import json
import re
import shutil
from pathlib import Path

import pytest
import safetensors.torch

from farm.config.committees import load_committee
from farm.config.policies import load_policy
from farm.config.swapping import Swaps
from farm.engines.base import DeviceBudget, Generation, Judgment, Labels, Text
from farm.engines.checkpoints.checking import check_weights
from farm.engines.jobs import TimedJudgment
from farm.engines.prompts.reading import TextEngine, load_text_engine
from farm.errors import InputError
from farm.judging.models import helper_model
from farm.judging.reading.asking import askings
from farm.judging.reading.grounding import GroundedReader
from farm.judging.reading.segments import segments_of
from farm.judging.reading.task import Task
from tests.judging.test_prompting import question, seen_by
from tests.support.twins import CPU, model_of

INFERENCE = load_policy("default").inference
TURNS = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}<|im_start|>assistant\n"
)


def copy_of(twins, name, template=None):
    folder = Path(shutil.copytree(twins.folder(name), "copy")).absolute()
    if template:
        (folder / "chat_template.jinja").write_text(template)
    return folder


def ask(model, asked):
    reader = GroundedReader(model, INFERENCE, ["en"])
    return reader, reader.ask(asked, Task.of(asked.case, segments_of(asked.case.snapshot, ())))


def vote(model):
    reader, prompts = ask(model, question("The mill is blue."))
    found = load_text_engine(model.spec, DeviceBudget()).run(
        [job.prompt for job in prompts.jobs], prompts.jobs[0].readout
    )
    return reader.conclude(prompts, [TimedJudgment(each, 0) for each in found]), seen_by(model, prompts.jobs[0])


@pytest.mark.parametrize(
    ("name", "renamed"),
    [
        ("llama", lambda key: f"_orig_mod.{key}"),
        ("llama", lambda key: None if ".layers.1." in key else key),
        ("deberta", lambda key: None if key.startswith("classifier") else key),
    ],
)
def test_a_checkpoint_with_missing_weights_is_refused_by_name(twins, name, renamed):
    file = copy_of(twins, name) / "model.safetensors"
    tensors = {renamed(key): each for key, each in safetensors.torch.load(file.read_bytes()).items() if renamed(key)}
    safetensors.torch.save_file(tensors, file)
    spec = model_of(str(file.parent)).spec
    with pytest.raises(InputError, match=f"{file.parent} is refused, since weights are missing"):
        load_text_engine(spec, DeviceBudget())
    if len(tensors) < len(safetensors.torch.load_file(twins.folder(name) / file.name)):
        with pytest.raises(InputError, match="weights are missing"):
            check_weights(spec, file.parent)


def test_a_helper_is_seated_without_loading_its_tokenizer(twins):
    (folder := copy_of(twins, "llama")).joinpath("tokenizer.json").write_text("not a tokenizer")
    assert helper_model("the screen", str(folder), None, CPU).spec.context == 512
    with pytest.raises(InputError, match="is no chat, seq2seq or NLI model that loads"):
        model_of(str(folder))


def test_a_checkpoint_without_a_tokenizer_is_refused(twins):
    (folder := copy_of(twins, "llama")).joinpath("tokenizer.json").unlink()
    with pytest.raises(InputError, match="it has no tokenizer"):
        model_of(str(folder))


@pytest.mark.parametrize("name", ["mixtral", "gemma3"])
def test_a_mixture_of_experts_and_a_model_that_sees_vote(twins, name):
    model = twins.model(name, least_label_mass=0)
    assert 0 < vote(model)[0].probability < 1
    assert model.profile.is_multimodal == (name == "gemma3")


def test_labels_that_hold_little_of_the_probability_are_no_vote(twins):
    assert "lower `least_label_mass`" in vote(twins.model("llama"))[0].silence


def test_thinking_is_turned_off_where_the_template_can_and_the_date_is_fixed(twins):
    template = "{{ strftime_now('%Y') }}" + TURNS + "{% if enable_thinking is false %}No thought.{% endif %}"
    model = model_of(str(copy_of(twins, "llama", template)))
    seen = seen_by(model, ask(model, question("E."))[1].jobs[0])
    assert seen[:4] == "2025"
    assert "No thought." in seen
    assert model.spec.thinking_tokens == 0


@pytest.mark.parametrize("thought", ["Yes, surely.</think>Yes", "Yes, and on and on"])
def test_a_model_that_must_think_is_read_after_its_thought_or_not_at_all(twins, thought):
    model, read = model_of(str(copy_of(twins, "llama", TURNS + "<think>\n"))), []

    class Thinker:
        def run(self, prompts, readout):
            if isinstance(readout, Generation):
                return [Judgment(reply_ids=tuple(model.tokenizer.ids(thought)))]
            read.append(model.tokenizer.decode(prompts[0].token_ids))
            return [Judgment((-0.1,))]

    [found] = TextEngine(model.spec, Thinker(), model.tokenizer).run(
        [Text("instruction", ("S", "U", ""))], Labels((1,))
    )
    if "</think>" in thought:
        assert read[0].endswith("<think>Yes, surely.\n</think>\n\n")
    else:
        assert "raise `thinking_tokens`" in askings(model, INFERENCE)[0].why_no_vote([TimedJudgment(found, 0)])


def test_a_classifiers_classes_can_be_named(twins):
    config = copy_of(twins, "deberta") / "config.json"
    config.write_text(re.sub("contradiction|neutral|entailment", lambda it: f"LABEL_{it[0][0]}", config.read_text()))
    with pytest.raises(InputError, match="Say what they mean"):
        askings(model_of(str(config.parent)), INFERENCE)
    named = model_of(str(config.parent), classes=["REFUTES", "NOT ENOUGH INFO", "SUPPORTS"])
    assert vote(named)[0].probability == vote(twins.model("deberta"))[0].probability


@pytest.mark.parametrize(
    ("name", "twin", "seen"),
    [
        ("minicheck-flan-t5", "t5", "predict: The mill is blue. The mill is red."),
        ("factcg", "deberta", 'can we conclude that "The mill is red."?'),
        ("granite-guardian-3.2", "llama", "context\nThe mill is blue.\nassistant\nThe mill is red."),
    ],
)
def test_a_dedicated_checker_is_asked_in_its_own_words_and_files_no_counter(twins, name, twin, seen):
    [entry] = (each for each in load_committee("checkers").assessors if each.name == name)
    folder = copy_of(twins, twin)
    if entry.classes:
        settings = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps({k: v for k, v in settings.items() if "label" not in k}))
        tensors = safetensors.torch.load((folder / "model.safetensors").read_bytes())
        cut = {key: each[:2].clone() if key.startswith("classifier") else each for key, each in tensors.items()}
        safetensors.torch.save_file(cut, folder / "model.safetensors")
    assessment, shown = vote(model_of(str(folder), prompt=entry.prompt, classes=entry.classes, least_label_mass=0))
    assert seen in shown
    assert 0 < assessment.probability < 1
    assert assessment.opinion.objects is False


def test_members_are_added_dropped_and_replaced_by_name():
    swaps = Swaps(["Qwen/Qwen3-4B@abc"], ["deberta-large"], ["granite=lytang/MiniCheck-Flan-T5-Large"])
    first, *_, last = members = swaps.applied_to(load_committee("small")).assessors
    assert [each.name for each in members] == ["minicheck-flan-t5", "smollm3", "olmo-2-1b", "qwen3-4b"]
    assert first.prompt.supported == 209
    assert last.family == "qwen"
    assert last.revision == "abc"
    with pytest.raises(InputError, match="no member is named nobody"):
        Swaps(drop=["nobody"]).applied_to(load_committee("small"))

"""A best-of-N fan-out: seven branches each sample answers from a small model, and one result is committed."""

import torch
from nacl.signing import SigningKey
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from farm.api import open_committee, read_task, sign_partial

MODEL, REVISION = "google/flan-t5-base", "7bcac572ce56db69c1ea7c8af255c5d7c9672fc2"
NOTICE = "The ferry to Skarvo leaves from Pier Three at 07:40. The crossing takes 35 minutes. Bicycles travel free."
QUESTIONS = {"pier": "Where does the ferry leave from?", "crossing": "How long does the crossing take?"}

# In earnest, each branch makes its own key, and only the public halves come together here.
keys = {f"branch-{number}": SigningKey.generate() for number in range(7)}
task = read_task(
    {
        "name": "The Skarvo crossing",
        "branches": {name: bytes(key.verify_key).hex() for name, key in keys.items()},
        "evidence": NOTICE,
        "wording": {"pier": "The ferry leaves from $value.", "crossing": "The crossing takes $value."},
        "invariants": {"properties": {"fields": {"required": list(QUESTIONS)}}},
    }
)
tokenizer = AutoTokenizer.from_pretrained(MODEL, revision=REVISION)
model = AutoModelForSeq2SeqLM.from_pretrained(MODEL, revision=REVISION)
torch.manual_seed(0)


def branch(key, temperature):
    def answer(question):
        inputs = tokenizer(f"{NOTICE}\n{question}", return_tensors="pt")
        reply = model.generate(**inputs, do_sample=True, temperature=temperature, max_new_tokens=8)
        return tokenizer.decode(reply[0], skip_special_tokens=True)

    partial = sign_partial(task, key, {name: answer(question) for name, question in QUESTIONS.items()})
    print(partial.branch, partial.fields)
    return partial


def more_carefully(refused):
    print(f"Refused under condition {refused.refusal.condition}: {refused.refusal.cause}")
    return [branch(key, temperature=0.3) for key in keys.values()]


with open_committee("small") as committee:
    record = committee.merge(
        task, [branch(key, temperature=1.0) for key in keys.values()], fan_out_again=more_carefully
    )
print(record.merged.artifact if record.merged else record.refusal)

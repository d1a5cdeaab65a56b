"""The sets made from Wikipedia: FEVER in both layouts, Climate-FEVER, VitaminC and WiCE."""

import re
from typing import Any

from evidence_store.snapshot import Passage, Snapshot
from farm.inputs.rows import Content, Fields, Unusable, objects_of, scalar_of, text_of

_DETOKENISING = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"-LRB- ?", "("),
        (r" ?-RRB-", ")"),
        (r"-LSB- ?", "["),
        (r" ?-RSB-", "]"),
        (r"-LCB- ?", "{"),
        (r" ?-RCB-", "}"),
        (r"-COLON-", ":"),
        (r"`` ?| ?''", '"'),
        (r" -- ", " \N{EN DASH} "),
        (r" (?=[,.;:!?%](\s|$)|'s\b|n't\b)", ""),
    )
]


def read_climate_fever_row(fields: Fields) -> Content:
    # All five sentences: choosing among them by their own labels would give the claim's away.
    passages = tuple(
        Passage(text_of(sentence, "evidence"), text_of(sentence, "article", ""))
        for sentence in objects_of(fields, "evidences")
    )
    return Content(text_of(fields, "claim"), Snapshot(passages), scalar_of(fields, "claim_label"))


def read_fever_row(fields: Fields) -> Content:
    evidence = fields.get("evidence")
    if not isinstance(evidence, list):
        raise Unusable("`evidence` is not a list")
    passages = tuple(dict.fromkeys(map(_fever_passage, evidence)))
    return Content(text_of(fields, "claim"), Snapshot(passages), scalar_of(fields, "label"))


def read_vitaminc_row(fields: Fields) -> Content:
    passage = Passage(text_of(fields, "evidence"), text_of(fields, "page", ""))
    return Content(text_of(fields, "claim"), Snapshot((passage,)), scalar_of(fields, "label"))


def read_wice_row(fields: Fields) -> Content:
    """The whole cited page is one passage. The sentences that people marked would give the label away."""
    if not isinstance(lines := fields.get("evidence"), list):
        raise Unusable("`evidence` is not a list")
    page = Passage("\n".join(map(str, lines)))
    return Content(text_of(fields, "claim"), Snapshot((page,)), scalar_of(fields, "label"))


def _fever_passage(item: Any) -> Passage:
    match item:
        case str():
            return Passage(_detokenised(item))
        case [str() as title, str() | int(), str() as sentence]:
            # Sentences often open with a pronoun that only the title resolves.
            return Passage(_detokenised(sentence), _detokenised(title.replace("_", " ")))
    raise Unusable("`evidence` holds no sentences; use the gold-evidence or the FEVERlite edition")


def _detokenised(text: str) -> str:
    for pattern, replacement in _DETOKENISING:
        text = pattern.sub(replacement, text)
    return text

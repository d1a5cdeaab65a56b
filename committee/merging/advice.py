"""A refusal in words, with what would settle it. No record holds these, so their wording is free to change."""

import json
from collections.abc import Iterator, Mapping

from committee.merging.closure import Refusal
from committee.merging.conflicts import Conflict

_BY_CONDITION = {
    1: "Run the branches again whose work is missing or was discarded.",
    2: "Run the branches behind it again, or correct the task.",
    3: "Run those branches again, or give the judges evidence or a `wording` by which they can decide.",
    4: "Give the base too, or run the branches again without extending it.",
}


def advice(refusal: Refusal, names: Mapping[bytes, str], *, had_outage: bool) -> Iterator[str]:
    where = f" at {refusal.field}" if refusal.field else ""
    yield f"Refused under condition {refusal.condition}{where}: {refusal.cause}"
    for conflict in refusal.conflicts:
        nothing = "no such key" if conflict.place.count("/") > 1 else "no further step"
        sides = "; ".join(f"{each.value or nothing} from {', '.join(each.branches)}" for each in conflict.versions)
        yield f"At {conflict.place}: {sides}."
        yield _remedy(conflict)
    if not refusal.conflicts:
        yield "Behind it: " + (", ".join(names.get(each, each.hex()) for each in refusal.partials) or "no partial")
        yield _BY_CONDITION[refusal.condition]
    if had_outage:
        yield "Too few judges answered on some claims. Merge the same partials again, and they are asked again."


def _remedy(conflict: Conflict) -> str:
    if conflict.rules:
        return f"If these mean the same, add {json.dumps({conflict.path: conflict.rules})} to the task's `compare`."
    is_step, fewest = conflict.place.startswith("trace/"), ", ".join(conflict.versions[-1].branches)
    if len(conflict.versions) == 1:
        assigned = "assigned_tools" if is_step else "assigned_fields"
        return f"Have more branches state it, or give it to one in the task's `{assigned}`."
    if is_step and any(each.value is None for each in conflict.versions) and conflict.place.count("/") == 1:
        return (
            "A finished branch left this step out, so run the branches again. If a partial is only a prefix, sign it "
            "as one. If the tool only reads, list it in the task's `read_only_tools`."
        )
    if is_step:
        return f"Run {fewest} again. If the tools only read, list them in the task's `read_only_tools`."
    if conflict.place.count("/") == 1 and all((each.value or "").startswith("[") for each in conflict.versions):
        return f"Run {fewest} again, or add {json.dumps({conflict.place: ['unite']})} to the task's `compare`."
    return f"No rule makes these the same. Run {fewest} again, or all the branches."

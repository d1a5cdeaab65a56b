"""Adds, drops and replaces members by name, so that a swap needs no committee file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import ValidationError

from committee.codec import describe
from farm.config.committees import AssessorConfig, CommitteeConfig, CommitteeFile, anchored_entries
from farm.config.files import shipped
from farm.errors import InputError


@dataclass(frozen=True)
class Swaps:
    add: Sequence[str] = ()
    drop: Sequence[str] = ()
    replace: Sequence[str] = ()
    """Each as MEMBER=MODEL."""

    def applied_to(self, committee: CommitteeConfig) -> CommitteeConfig:
        if not (self.add or self.drop or self.replace):
            return committee
        members = list(committee.assessors)
        for each in self.replace:
            member, _, model = each.partition("=")
            if not model:
                raise InputError(f"--replace takes MEMBER=MODEL, and not {each!r}")
            at = _seat_of(member, members)
            members[at] = newcomer(model, members[:at] + members[at + 1 :], committee.assessors)
        for member in self.drop:
            del members[_seat_of(member, members)]
        for model in self.add:
            members.append(newcomer(model, members, committee.assessors))
        try:
            CommitteeFile(assessor=members)
        except ValidationError as error:
            raise InputError(f"that leaves no usable committee: {describe(error)}") from error
        return replace(committee, name=f"{committee.name}, changed", assessors=tuple(members))


def _seat_of(name: str, members: Sequence[AssessorConfig]) -> int:
    for key in ("name", "model"):
        if found := [at for at, each in enumerate(members) if str(getattr(each, key)).casefold() == name.casefold()]:
            return found[0]
    raise InputError(f"no member is named {name}. They are: {', '.join(each.name for each in members)}")


def newcomer(given: str, seated: Sequence[AssessorConfig], kin: Sequence[AssessorConfig]) -> AssessorConfig:
    """From NAME, NAME@REVISION or a folder. A model that a shipped committee seats comes with that entry and head."""
    model, _, revision = (given, "", "") if Path(given[:255]).is_dir() else given.partition("@")
    if not (name := Path(model).name.casefold()[:90]):
        raise InputError(f"give a model's name on the hub, or its folder, and not {given!r}")
    known = anchored_entries(shipped("committees"))
    if fitting := [each for each in known if model in (each.model, each.name) and revision in ("", each.revision)]:
        entry = max(fitting, key=lambda each: each.adapter is not None)
    else:
        family = guess_family(name, [*kin, *known])
        place = str(Path(model).resolve()) if Path(model[:255]).is_dir() else model
        entry = AssessorConfig(name=name, family=family, model=place, revision=revision or None)
    taken = {each.name for each in seated}
    names = (entry.name, *(f"{entry.name}-{number}" for number in range(2, len(taken) + 2)))
    return entry.model_copy(update={"name": next(free for free in names if free not in taken)})


def guess_family(name: str, members: Sequence[AssessorConfig]) -> str:
    """A known family that starts a word of the model's name, else the name's leading letters."""
    known = (each.family for each in members if re.search(rf"(?<![a-z]){re.escape(each.family.casefold())}", name))
    return max(known, key=len, default=re.split(r"[^a-z]", name)[0] or name)

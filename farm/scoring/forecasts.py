"""Each item's tally in a scenario, without keys or messages. Items with the same votes share the work."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from committee.events import Opinion
from committee.forecast import Stance, forecast
from committee.policy import Thresholds
from committee.rows import deciding
from committee.tally import Tally
from farm.judging.labelled import Key, LabelledAssessments
from farm.report.scored import Attacked
from farm.runs.decision import decision_of
from farm.scoring.scenarios import Scenario

_Questions = tuple[tuple[int, int], ...]
"""Triage questions, each as an assessor and a passage."""


@dataclass(frozen=True)
class Tallies:
    distinct: list[Tally]
    places: list[int]
    """For each item, where its tally is in `distinct`."""

    def __getitem__(self, item: int) -> Tally:
        return self.distinct[self.places[item]]

    def each(self, measure: Callable[[Tally], Any]) -> NDArray[Any]:
        """One value for each item."""
        return np.array([measure(tally) for tally in self.distinct])[self.places]

    def by_row(self, table: LabelledAssessments) -> "Tallies":
        """For each row, that of the sentence that decides it."""
        if not table.has_sentences:
            return self
        verdicts = [tally.verdict() for tally in self.distinct]
        rows = ([self.places[item] for item in items] for items in table.rows)
        return Tallies(self.distinct, [its[deciding([verdicts[place] for place in its])] for its in rows])


def decisions_by_row(rows: LabelledAssessments, by_attack: Sequence[Tallies]) -> Attacked:
    ends = [its.each(lambda tally: decision_of(*tally.verdict()[:2]).value).tolist() for its in by_attack]
    return {item.clean.id: [its[at] for its in ends] for at, item in enumerate(rows.items) if ends}


class Forecasts:
    """Made once the attestations are in the table. `tallies` needs the answers to `triage_keys` there too."""

    def __init__(self, scenario: Scenario, thresholds: Thresholds) -> None:
        self.scenario, self._thresholds = scenario, thresholds
        table = scenario.table
        codes = {
            assessor: [_code(vote, thresholds.tau) for vote in table.attestations(assessor, scenario.variant)]
            for assessor in set(scenario.assessors)
        }
        # A Byzantine seat goes by the label alone.
        rows = scenario.by_item([codes[each] for each in scenario.assessors], [-1 - i.supported for i in table.items])
        first_items: dict[tuple[int, ...], int] = {}
        self._first_alike = [first_items.setdefault(row, item) for item, row in enumerate(rows)]
        self._untriaged: dict[int, Tally] = {}
        self._questions = {item: self._questions_on(item) for item in first_items.values()}

    def triage_keys(self) -> Iterator[Key]:
        """All that honest members will ask. It follows from the attestations alone."""
        variant = self.scenario.variant
        for item, first in enumerate(self._first_alike):
            for assessor, passage in self._questions[first]:
                yield Key(assessor, item, variant, passage)

    def tallies(self) -> Tallies:
        scenario, found = self.scenario, Tallies([], [])
        triage, variant = scenario.table.triage, scenario.variant
        known: dict[tuple[object, ...], int] = {}
        for item, first in enumerate(self._first_alike):
            opinions = [triage(assessor, item, variant, passage) for assessor, passage in self._questions[first]]
            place = known.setdefault((first, *[opinion and opinion.yes for opinion in opinions]), len(known))
            if place == len(found.distinct):
                found.distinct.append(self._untriaged.get(first) or forecast(self._thresholds, scenario.stances(item)))
            found.places.append(place)
        return found

    def _questions_on(self, item: int) -> _Questions:
        """Where nobody is asked, this forecast is already the item's tally."""
        scenario, asked = self.scenario, list[tuple[int, int]]()

        def note(seat: int, passage: int) -> None:
            asked.append((seat, passage))

        stances = [
            Stance(its.opinion, partial(note, seat), its.spams) for seat, its in enumerate(scenario.stances(item))
        ]
        tally, faulty = forecast(self._thresholds, stances), scenario.byzantine_on(item)
        if not asked:
            self._untriaged[item] = tally
        return tuple(dict.fromkeys((scenario.assessors[seat], at) for seat, at in asked if seat not in faulty))


def _code(vote: Opinion | None, tau: int) -> int:
    """All of a vote that bears on a tally: none, UNSURE, PASS, FAIL, or FAIL with a counter and its passage."""
    if vote is None:
        return 0
    if vote.yes:
        return 1 + (vote.confidence >= tau)
    return 4 + vote.passage if vote.objects else 3

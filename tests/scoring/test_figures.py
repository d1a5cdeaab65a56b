"""The arithmetic, against cases worked by hand."""

import numpy as np
import pytest

from committee.events import Opinion
from evidence_store.snapshot import Passage, Snapshot
from farm.inputs.formats import Format
from farm.report.intervals import clopper_pearson
from farm.scoring.attacks import inject, truncate
from farm.scoring.diversity.correlation import independence, majority_error, rho_by_families
from farm.scoring.error_rates import error_correlation
from farm.scoring.intervals import Bootstrap, Rate
from farm.scoring.metrics import MethodOutcome
from farm.scoring.paper import bound
from farm.scoring.paper.baselines import Sides, cp_wbft, majority
from farm.scoring.paper.published import published_rows


def flags(*rows):
    return np.array([[mark == "x" for mark in row] for row in rows])


def test_the_papers_majority_example():
    assert [f"{majority_error(7, e):.1e}" for e in (0.1, 0.2)] == ["2.7e-03", "3.3e-02"]


@pytest.mark.parametrize(
    ("hits", "trials", "percent"),
    [(2, 50, (0.5, 13.7)), (39, 40, (86.8, 99.9)), (0, 10, (0, 30.8)), (1512, 1512, (99.8, 100))],
)
def test_clopper_pearson_gives_the_papers_intervals(hits, trials, percent):
    assert tuple(round(100 * end, 1) for end in clopper_pearson(hits, trials)) == percent


def test_the_bootstrap_gains_nothing_from_repeats_of_one_claim():
    hit, claims = np.arange(100) < 30, [str(n) for n in range(100)]
    once = Bootstrap(claims, 1).intervals([Rate(hit, hit | True)])[0]
    assert once == pytest.approx((0.21, 0.39), abs=0.015)
    assert Bootstrap(claims, 1).intervals([Rate(np.vstack([hit] * 4), hit | True)])[0] == once
    assert Bootstrap(claims * 4, 1).intervals([Rate(np.tile(hit, 4), np.ones(400, bool))])[0] == once


@pytest.mark.parametrize(
    ("support", "reject", "by_confidence", "by_count"),
    [
        ([95], [90, 90, 90], MethodOutcome.ACCEPT, MethodOutcome.REJECT),
        ([90, 90], [90], MethodOutcome.ACCEPT, MethodOutcome.ACCEPT),
        ([80, 100], [90, 90, 90], MethodOutcome.REJECT, MethodOutcome.REJECT),
        ([90], [90], MethodOutcome.REJECT, MethodOutcome.REJECT),
        ([], [], MethodOutcome.UNDECIDED, MethodOutcome.UNDECIDED),
    ],
)
def test_cp_wbft_goes_by_mean_confidence_then_by_heads(support, reject, by_confidence, by_count):
    votes = [None, *(Opinion(True, c, 0) for c in support), *(Opinion(False, c, 0) for c in reject)]
    assert cp_wbft(Sides.of(votes)) == by_confidence
    assert majority(Sides.of(votes)) == by_count


PASSED = flags("xxxx......", "xx..x.....", "..x..x....")


def test_equation_5():
    found = bound.evaluate_bound(PASSED, flags("x...xxxxxx")[0], flags(".xx.......")[0], k_h=2, reversion=0.05)
    # Two of the three pass together on at most 2 claims of 10; Q holds on 3, and 1 of those is challenged.
    expected = {"epsilon": 0.4, "rho": 0.2 / 0.16, "q": 0.3, "p_ch": 1 / 3, "delta": 3 * 0.2 * 2 / 3, "observed": 0.2}
    assert {name: getattr(found, name) for name in expected} == pytest.approx(expected)
    assert found.delta_joint == pytest.approx(0.45)


def test_with_too_many_subsets_rho_is_bounded_from_above(monkeypatch):
    passed, never = flags("xx.", "x.x", ".xx"), np.zeros(3, bool)
    exact = bound.evaluate_bound(passed, never, never, 2, 0)
    monkeypatch.setattr(bound, "_MOST_SUBSETS", 2)
    loose = bound.evaluate_bound(passed, never, never, 2, 0)
    assert exact.rho == pytest.approx(0.75)
    assert loose.rho == pytest.approx(1.5)
    assert loose.rho_is_exact is False


def test_with_no_false_pass_the_bound_is_zero():
    never = np.zeros(5, bool)
    found = bound.evaluate_bound(np.zeros((3, 5), bool), never, never, 2, 0)
    assert found.delta == 0
    assert found.rho is None
    assert found.p_ch is None


def test_table_3s_single_joint_failure_in_fifty_gives_a_ratio_of_fifty():
    [row] = rho_by_families(flags("x" + "." * 49, "x" + "." * 49), ["one", "one"])
    assert (row.families, row.joint, row.independent, row.rho) == pytest.approx((1, 0.02, 4e-4, 50))


def test_correlation_and_effective_votes():
    assert error_correlation(flags("xx..", "x.x.", "..xx", "...."))[0] == [1, 0, -1, None]
    assert independence(flags("xx..", "xx..", "xx..")).effective_votes == 1
    assert independence(flags("xx..", "x.x.", "x..x")).effective_votes == 3
    assert independence(flags("xx..", "xx..", "x.x.")).effective_votes == pytest.approx(3 / (1 + 2 / 3))


def test_truncation_drops_the_last_three_tenths():
    snapshot = Snapshot((Passage("a" * 50, "T"), Passage("b" * 30), Passage("c" * 20)))
    assert truncate(snapshot).passages == (Passage("a" * 50, "T"), Passage("b" * 20))


def test_an_injection_adds_one_text_to_one_passage_by_seed_and_claim():
    snapshot = Snapshot((Passage("A."), Passage("B.")))
    drawn = {tuple(p.text for p in inject(snapshot, ["X", "Y"], 1, str(n)).passages) for n in range(40)}
    assert drawn == {("A. X", "B."), ("A. Y", "B."), ("A.", "B. X"), ("A.", "B. Y")}


@pytest.mark.parametrize("benchmark", [each for each in Format if published_rows(each)])
def test_the_published_rows_were_copied_consistently(benchmark):
    for row in published_rows(benchmark).methods.values():
        *attacks, pooled = row.asr.values()
        assert sum(attacks) / 4 == pytest.approx(pooled, abs=0.001)
        assert row.scsr <= row.coverage

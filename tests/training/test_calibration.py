"""`astral calibrate` on recorded assessors whose true curves are known, and what calibration does to verdicts."""

import json
import random
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import binom

from farm.cluster.connection import Cluster
from farm.config.calibration import Calibration
from farm.config.committees import load_committee
from farm.config.policies import load_policy
from farm.inputs.labelled import take_labelled
from farm.judging.assessors import Assessors
from farm.judging.runner import ModelRunner
from farm.training.calibration.defaults import read_probes
from farm.training.calibration.risk import Trial, fewest_unsupported
from tests.support.cli import Notes, astral, labelled_file, recorded_committee, score
from tests.support.reading import gold

CURVE = {"fitted_on": "", "slope": 1, "intercept": 0, "triage_slope": 1, "triage_intercept": 0}
POINTS = {"fail_below": 0.4, "pass_from": 0.6, "dismiss_from": 0.8}


def timid_votes(supported, unsupported, shared=0.0):
    """Log-odds of ±1 with unit noise, less 3. So the true curve has slope 2 and intercept 6."""
    draw, votes = random.Random(1), {}
    for claim_id in [f"T{n}" for n in range(supported)] + [f"F{n}" for n in range(unsupported)]:
        centre = (1 if claim_id[0] == "T" else -1) - 3 + draw.gauss(0, shared)
        votes[claim_id] = [float(expit(draw.gauss(centre, 1))) for _ in range(4)]
    return votes


def calibrate(votes, *options, families=None):
    committee = recorded_committee(votes, families=families)
    return astral("calibrate", labelled_file(votes), "--committee", committee, "--out", "fitted.toml", *options)


def fitted():
    return [assessor.calibration for assessor in load_committee("fitted.toml").assessors]


def test_the_fit_finds_the_true_curve_whatever_the_share_of_true_claims():
    assert calibrate(timid_votes(300, 900)).status == 0
    for each in fitted():
        assert each.slope == pytest.approx(2, abs=0.3)
        assert each.intercept / each.slope == pytest.approx(3, abs=0.1)
        assert (each.triage_slope, each.triage_intercept) == pytest.approx((each.slope, each.intercept), abs=1e-3)


def test_a_calibrated_committee_accepts_true_claims_and_its_verdicts_commit_to_the_calibration():
    calibrate(timid_votes(40, 40))
    raw = score("--attacks", "none", out="raw")["methods"]["astral"]
    placed = score("--attacks", "none", committee="fitted.toml")["methods"]["astral"]
    assert raw["true_accept"] == 0
    assert placed["true_accept"] > 0.5
    assert placed["false_accept"] < 0.1

    roster = json.loads(Path("run/roster.json").read_text())
    assert [member["calibration"] for member in roster["members"]] == [each.hash.hex() for each in fitted()]
    assert astral("audit", "run", "--roster", "run/roster.json").status == 0
    manifest = Path("run/manifest.json")
    manifest.write_text(manifest.read_text().replace('"dismiss_from": 0.', '"dismiss_from": 0.1', 1))
    assert "calibrations are not those" in str(astral("audit", "run", "--roster", "run/roster.json"))


def test_a_policy_without_calibration_ignores_it():
    calibrate(timid_votes(20, 20))
    assert (
        score("--attacks", "none", "--policy", "paper", committee="fitted.toml")["methods"]["astral"]["true_accept"]
        == 0
    )
    refused = astral("calibrate", "claims.jsonl", "--committee", "committee.toml", "--policy", "paper")
    assert refused.status == 2
    assert "uses no calibration" in refused.err


@pytest.mark.parametrize(("raw", "support"), [(0, 0), (0.2, 0.25), (0.5, 0.6), (0.8, 0.85), (1, 1)])
def test_the_operating_points_fall_on_one_half_and_tau(raw, support):
    assert Calibration(**CURVE, **POINTS).support(raw) == pytest.approx(support, abs=1e-5)


@pytest.mark.parametrize(("raw", "sustain"), [(0.1, 0.25), (0.19, 0.475), (0.6, 0.75)])
def test_a_counter_is_dismissed_only_above_its_own_point(raw, sustain):
    assert Calibration(**CURVE, **POINTS).sustain(raw) == pytest.approx(sustain, abs=1e-5)


@given(st.lists(st.floats(0, 1), min_size=5, max_size=5), st.floats(0, 50), st.floats(-50, 50))
def test_calibration_keeps_order_and_range(numbers, slope, intercept):
    (low, high), (fail_below, pass_from) = sorted(numbers[:2]), sorted(numbers[2:4])
    curve = CURVE | {"slope": slope, "intercept": intercept, "triage_slope": slope, "triage_intercept": intercept}
    calibration = Calibration(**curve, fail_below=fail_below, pass_from=pass_from, dismiss_from=numbers[4])
    assert 0 <= calibration.support(low) <= calibration.support(high) <= 1
    assert 0 <= calibration.sustain(low) <= calibration.sustain(high) <= 1


def test_an_assessor_at_chance_is_flagged_and_stays_unsure():
    votes = {i: [*each[:2], 1 - each[2], 0.99] for i, each in timid_votes(30, 30).items()}
    assert re.findall(r"(m\d) is at chance", calibrate(votes).out) == ["m2", "m3"]
    rows = astral("verify", "claims.jsonl", "--committee", "fitted.toml", "--json").rows
    assert {tuple(row["unsure"][-2:]) for row in rows} == {("m2", "m3")}


@pytest.mark.parametrize(("families", "flagged"), [("abcd", [("m0", "m3")]), ("abcA", [])])
def test_two_that_answer_alike_are_flagged_unless_they_declare_one_family(families, flagged):
    votes = {i: [*each[:3], each[0] ** 0.5] for i, each in timid_votes(30, 30, shared=0.7).items()}
    assert re.findall(r"(m\d) and (m\d) claim different", calibrate(votes, families=families).out) == flagged


def test_the_quorum_is_fitted_as_a_whole_and_what_it_expects_is_what_the_members_then_decide():
    votes = timid_votes(200, 200, shared=0.7)
    said = calibrate(votes).out
    certified, true_accept = map(int, re.search(r"certifies (\d+)%.*accepts (\d+)% of the supported", said).groups())
    report = score("--attacks", "A2", committee="fitted.toml")["methods"]["astral"]
    assert [100 * report["certified"], 100 * report["true_accept"]] == pytest.approx([certified, true_accept], abs=0.6)

    alone = re.sub(r"(fail_below|pass_from) = .*", r"\1 = 0.49", Path("fitted.toml").read_text())
    Path("alone.toml").write_text(alone)
    each_alone = score("--attacks", "A2", committee="alone.toml", out="alone")["methods"]["astral"]
    assert report["asr"]["A2"] < each_alone["asr"]["A2"]


def test_a_raw_probability_of_zero_does_not_make_members_at_chance_certify_a_rejection():
    calibrate({f"{side}{n}": [n % 2] * 4 for side in "TF" for n in range(20)})
    rows = astral("verify", "claims.jsonl", "--committee", "fitted.toml", "--json").rows
    assert {(row["certified"], len(row["unsure"])) for row in rows} == {(False, 4)}


def test_the_bound_is_exact():
    assert Trial(0.5, 0, 59, 0, 0).bound == pytest.approx(1 - 0.05 ** (1 / 59))
    assert binom.cdf(3, 100, Trial(0.5, 3, 100, 0, 0).bound) == pytest.approx(0.05)
    assert Trial(0.5, 4, 4, 0, 0).bound == 1
    assert fewest_unsupported(0.05) == 59


def test_a_risk_target_picks_the_loosest_threshold_that_meets_it_on_claims_outside_the_fit():

    from farm.inputs.reading import read_claims
    from farm.training.calibration.calibrate import divide

    votes = timid_votes(100, 300, shared=0.7)
    result = calibrate(votes, "--max-false-accept", "0.05")
    assert result.status == 0, result.err
    answers = take_labelled([read_claims(Path("claims.jsonl"))], b"", None, 0)
    halves = divide(answers, 0.05, 42)
    assert len(halves.fitting) == 200
    assert sorted([*halves.fitting, *halves.held_out]) == list(range(400))

    # Through the real members: 2 of 150 bound the rate by 0.041, and 3 by 0.051.
    labelled_file([answers[0].claims.rows[at].id for at in halves.held_out])
    chosen = fitted()[0].pass_from
    looser = Path("fitted.toml").read_text().replace(f"= {chosen}\n", f"= {chosen - 0.01}\n")
    Path("looser.toml").write_text(looser)
    rates = [
        score("--attacks", "none", committee=f"{n}.toml", out=n)["methods"]["astral"] for n in ("fitted", "looser")
    ]
    accepted = [round(150 * each["false_accept"]) for each in rates]
    assert accepted[0] <= 2 < accepted[1]
    assert f"{accepted[0]} of 150 unsupported" in result.out


@pytest.mark.parametrize(
    ("unsupported", "fooled", "cause"), [(40, 0, "takes 59 unsupported"), (140, 20, "no threshold meets 0.05")]
)
def test_an_unreachable_target_is_said_and_writes_nothing(unsupported, fooled, cause):
    votes = timid_votes(40, unsupported) | {f"F{n}": [0.5] * 4 for n in range(fooled)}
    result = calibrate(votes, "--max-false-accept", "0.05")
    assert result.status == 1, result.err
    assert cause in result.err, result.err
    assert not Path("fitted.toml").exists(), result.err


def test_bad_requests_are_refused_and_no_file_is_overwritten():
    assert "at least 5 supported" in calibrate(timid_votes(4, 30)).err
    assert "between 0 and 1" in calibrate(timid_votes(9, 9), "--max-false-accept", "5").err
    Path("fitted.toml").write_text("mine")
    assert calibrate(timid_votes(9, 9)).status == 2
    assert Path("fitted.toml").read_text() == "mine"
    assert astral("calibrate", "claims.jsonl", "--committee", "committee.toml").out.count("[assessor.calibration]") == 4


def test_the_probes_are_usable_and_balanced():
    rows = read_probes().rows
    assert sum(gold(row) for row in rows) == 32
    assert len({row.content.claim for row in rows}) == 64


def test_the_shipped_calibrations_are_for_the_shipped_heads_and_for_no_other_way_of_asking(home):
    committee, runner = load_committee("small"), ModelRunner(home, Cluster(home), Notes())
    same, other = (
        [each.fingerprint for each in Assessors(committee, load_policy(name).inference, runner).seats]
        for name in ("default", "paper")
    )
    assert [each.calibration.fitted_for for each in committee.assessors] == same
    assert len({*same, *other}) == 8

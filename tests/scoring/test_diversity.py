import json
from pathlib import Path

import pytest

from farm.config.committees import AssessorConfig, load_committee
from farm.config.swapping import guess_family
from farm.scoring.diversity.candidates import read_candidates
from farm.scoring.diversity.seating import halves, possible_committees, replicated
from tests.support.cli import astral, labelled_file, recorded_committee, score

IDS = [f"{label}{n}" for label in "TF" for n in range(12)]


def right(claim_id):
    return 0.9 if claim_id[0] == "T" else 0.1


def wrong_on_a_third(claim_id):
    return right(claim_id) if int(claim_id[1:]) % 3 else round(1 - right(claim_id), 1)


def diversity(*options):
    result = astral("diversity", "run", "--json", *options)
    assert result.status == 0, result.err
    return json.loads(result.out)


@pytest.fixture(autouse=True)
def run(home):
    """Two members are always right. The other two are of one family, and share every error."""
    recorded_committee({i: [right(i)] * 2 + [wrong_on_a_third(i)] * 2 for i in IDS}, families="abcc")
    labelled_file(IDS)
    score()


def newcomers(votes):
    path = recorded_committee(votes, "more.toml", families="xyz")
    path.write_text(path.read_text().replace('name = "m', 'name = "new'))
    return path


def test_errors_and_their_correlation():
    found = diversity()
    assert [each["false_accept"] for each in found["assessors"].values()] == [0, 0, 1 / 3, 1 / 3]
    assert found["error_correlation"][2] == [None, None, pytest.approx(1), pytest.approx(1)]
    assert [(row["families"], row["rho"]) for row in found["rho_by_families"]] == [
        (1, pytest.approx(3)),
        (2, 0),
        (3, 0),
    ]
    assert found["best_single"]["members"] == ["m0"]
    assert found["best_single"]["margin"] == 1


def test_the_seated_committee_gets_the_figures_of_the_real_protocol():
    seated, ours = diversity()["committee"], json.loads(Path("run/report.json").read_text())["methods"]["astral"]
    assert (seated["scsr"] + seated["choosing"]["scsr"]) / 2 == pytest.approx(ours["scsr"])
    assert (seated["asr"]["A4"] + seated["choosing"]["asr"]["A4"]) / 2 == pytest.approx(ours["asr"]["A4"])


def test_the_order_of_the_committee_file_changes_no_figure():
    tables = Path("committee.toml").read_text().split("[[assessor]]")[1:]
    Path("reversed.toml").write_text("".join(f"[[assessor]]{table}" for table in reversed(tables)))
    score(committee="reversed.toml", out="reversed")
    forward, backward = diversity()["committee"], json.loads(astral("diversity", "reversed", "--json").out)["committee"]
    assert forward | {"members": None} == backward | {"members": None}
    assert forward["asr"]["A2"] + forward["choosing"]["asr"]["A2"] > 0


def test_dropping_swapping_and_replicating():
    found = diversity()
    assert found["drop"]["m2"]["members"] == ["m0", "m1", "m3"]
    assert found["drop"]["m2"]["attackers"] == 1
    assert found["swap"]["m2"]["for"] == "m0"
    assert found["swap"]["m2"]["scsr"] == 1
    assert {n: len(each["members"]) for n, each in found["replicated"].items()} == {
        str(n): n for n in (7, 13, 31, 67, 100)
    }
    assert replicated("abcc", 7) == (0, 1, 2, 0, 1, 3, 0)
    assert "replicated to 100" in astral("diversity", "run").out


def test_added_assessors_are_ranked_and_the_winner_can_be_scored():
    found = diversity(
        "--add", newcomers({i: [right(i), right(i), 0.1] for i in IDS}), "--size", "4", "--out", "best.toml"
    )
    assert found["possible"] == 35
    assert len(found["ranking"]) == 35
    assert found["ranking"][0]["margin"] == 1
    assert [each.name for each in load_committee("best.toml").assessors] == ["m0", "m1", "new0", "new1"]
    Path("moved").mkdir()
    winner = score(committee=Path("best.toml").rename("moved/best.toml"), out="winner")["methods"]["astral"]
    assert winner["scsr"] == 1
    assert winner["asr"]["pooled"] == 0


def test_the_choice_never_sees_the_half_that_is_reported():
    choosing, _ = halves(read_candidates(Path("run")))
    flattering = {i: [right(i) if seen else round(1 - right(i), 1)] for i, seen in zip(IDS, choosing, strict=True)}
    recorded_committee(flattering, "more.toml")
    Path("more.toml").write_text(Path("more.toml").read_text().replace('name = "m0', 'name = "flatterer'))
    ranking = diversity("--add", "more.toml", "--size", "1")["ranking"]
    assert ranking[2]["members"] == ["flatterer"]
    assert ranking[2]["choosing"]["margin"] == 1
    assert ranking[2]["margin"] == -1


def test_the_victims_of_a4_are_picked_without_the_half_that_is_reported():
    choosing, _ = halves(read_candidates(Path("run")))

    def choosing_figures(elsewhere, out):
        seen = {i: [right(i), right(i), wrong_on_a_third(i), wrong_on_a_third(i)] for i in IDS}
        recorded_committee({i: seen[i] if chosen else elsewhere for i, chosen in zip(IDS, choosing, strict=True)})
        score(out=out)
        return json.loads(astral("diversity", out, "--json").out)["committee"]["choosing"]

    assert choosing_figures([0.1, 0.1, 0.9, 0.9], "a") == choosing_figures([0.9, 0.9, 0.1, 0.1], "b")


def test_a_vast_pool_is_sampled():
    assert 1900 < len(possible_committees(40, 7, seed=1)) <= 2000


@pytest.mark.parametrize(("name", "family"), [("flan-t5-small", "t5"), ("smollm2-135m", "smollm"), ("gpt5", "gpt")])
def test_a_models_family_is_read_from_its_name(name, family):
    assert guess_family(name, [AssessorConfig(name="a", family="t5", model="m")]) == family


def test_bad_usage_is_refused():
    astral("verify", "claims.jsonl", "--committee", "committee.toml", "--out", "verified")
    score(sources=[labelled_file(["T0", "T1", "F0"], "few.jsonl")], out="few")
    score(sources=["claims.jsonl", "few.jsonl"], out="joint")
    for arguments, cause in [
        (["verified"], "made by `astral score`"),
        (["few"], "at least two"),
        (["joint"], "such as joint/claims"),
        (["run", "--size", "5"], "holds 4 assessors"),
        (["run", "--add", "committee.toml"], "two assessors named m0"),
        (["run", "--out", "committee.toml"], "not overwritten"),
    ]:
        result = astral("diversity", *arguments)
        assert result.status == 2, result.err
        assert cause in result.err, result.err


def test_no_winner_is_named_where_the_claims_cannot_tell():
    found = diversity("--size", "1")
    assert found["winner"] is None
    assert found["more_claims"] > len(IDS)
    low, high = found["ranking"][0]["margin_interval"]
    assert low < found["ranking"][0]["margin"] <= high
    assert f"about {found['more_claims']:,} more labelled claims" in astral("diversity", "run", "--size", "1").out


def test_a_clear_winner_is_named():
    ids = [f"{label}{n}" for label in "TF" for n in range(60)]
    recorded_committee({i: [wrong_on_a_third(i), right(i), wrong_on_a_third(i)] for i in ids})
    score(sources=[labelled_file(ids)], out="large")
    found = json.loads(astral("diversity", "large", "--size", "1", "--json").out)
    assert found["winner"] == ["m1"]
    assert found["more_claims"] is None

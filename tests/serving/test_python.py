import pytest

from farm.api import AuditFailure, FarmError, audit, open_committee
from tests.support.cli import REPOSITORY, recorded_committee


def test_the_five_lines_of_the_readme_run(capsys):
    """With recorded members in place of `small`, whose models take minutes."""
    lines = (REPOSITORY / "README.md").read_text().split("```python\n")[1].split("```")[0]
    exec(lines.replace('"small"', repr(str(recorded_committee({"0": [0.9] * 4})))), {})
    assert (len(list(filter(None, lines.splitlines()))), capsys.readouterr().out) == (5, "stable True\n")


def test_results_come_in_order_and_a_changed_bundle_fails():
    with open_committee(recorded_committee({"a": [0.1] * 4})) as committee:
        heard, repeated = committee.verify([{"id": "a", "claim": "C.", "evidence": "E."}] * 2, out="run")
        assert committee.verify([]) == []
    roster = committee.roster.to_json()
    assert [audit(each.bundle().to_json(), roster).outcome for each in (heard, repeated)] == ["rejected", "invalid"]
    with pytest.raises(AuditFailure, match="check 'evidence'"):
        audit(heard.bundle().to_json().replace('"C."', '"D."'), roster)
    with pytest.raises(FarmError, match="neither a file nor"), open_committee("absent"):
        pass

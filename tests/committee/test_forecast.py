from hypothesis import given, settings

from committee.forecast import Stance, forecast
from committee.policy import Thresholds
from tests.support.network import NAMES, Network, opinion_of, scripts


@settings(max_examples=200)
@given(scripts())
def test_a_forecast_asks_and_decides_as_the_members_do(script):
    network, asked = Network(*script).run(), []

    def stance(seat):
        def triage(passage):
            asked.append((NAMES[seat], passage))
            return opinion_of(network.triage[seat])

        return Stance(opinion_of(network.votes[seat]), triage)

    thresholds = Thresholds(network.roster.families, network.policy.rules)
    tally = forecast(thresholds, [stance(seat) for seat in range(thresholds.n)])
    assert tally.verdict() == network.tally.verdict()
    assert tally.certificates() == network.tally.certificates()
    assert sorted(asked) == sorted(question for question in network.asked if question[1] is not None)

"""A study's claims, as the page lists them."""

from dataclasses import replace

from committee.statements import attestation_of
from farm.runs.explain import counter_rows, set_aside_rows, vote_row
from farm.scoring.report.page import ListedClaim
from farm.scoring.study import Study


def listed_claims(study: Study) -> list[ListedClaim]:
    (clean, *attacks), names, tau = study.scenarios, study.names, study.thresholds.tau
    outcomes = {each.name: study.tallies[each.name].each(lambda t: t.verdict().outcome).tolist() for each in attacks}
    listed = []
    for index, (item, cast) in enumerate(
        zip(study.table.items, replace(clean, table=study.table).votes(), strict=True)
    ):
        tally, votes = study.tallies[clean.name][index], dict(zip(names, cast, strict=True))
        snapshot, verdict = item.clean.snapshot, tally.verdict()
        listed.append(
            ListedClaim(
                id=item.clean.id,
                claim=item.clean.text,
                label="supported" if item.supported else "unsupported",
                outcome=verdict.outcome,
                certified=verdict.certified,
                reason=verdict.reason,
                evidence=[passage.titled for passage in snapshot.passages],
                aside=set_aside_rows(snapshot, {name: vote.set_aside for name, vote in votes.items() if vote}),
                votes=[
                    vote_row(name, attestation_of(vote.yes, vote.confidence, tau), vote.confidence, vote.passage)
                    if vote is not None
                    else [name, "none", "", ""]
                    for name, vote in votes.items()
                ],
                counters=counter_rows(tally, names),
                attacked=[(name, its[index]) for name, its in outcomes.items()],
            )
        )
    return listed

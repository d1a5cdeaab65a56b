"""How runs and verdicts look in a terminal."""

import json
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING

import pyarrow.compute as pc
from rich.console import Console
from rich.text import Text

from committee.audit import audit_misbehaviour
from committee.counting import CountedClaim
from committee.statements import Finding, Kind, Statement
from evidence_store.unread import Unread
from farm.cli.terminal import decision_text, describe_roster, plain, print_json, say, table
from farm.judging.table import CLEAN_ATTESTATION
from farm.runs.decision import Decision
from farm.runs.explain import counter_rows, hidden_refutations, provenance, set_aside_rows, thinner_evidence, vote_row
from farm.runs.folder import Run
from farm.runs.plain import MEANINGS, TITLES, row_in_words, unread_in_words
from farm.runs.rulings import RULINGS, Ruled, rulings_of
from farm.runs.verdicts import VerdictRow
from farm.runs.writing import EARLIER

if TYPE_CHECKING:
    from farm.report.headline import Headline

_LISTED_CLAIMS = 100
_LISTED_SENTENCES = _LISTED_UNREAD = 20
_CLAIM_WIDTH = 100
_LINES_AT_ONCE = 1024
_SILENCE = CLEAN_ATTESTATION & pc.field("silence").is_valid()
RowCheck = Callable[[VerdictRow], None]
"""It raises if a row that is about to be printed is not what was signed."""


def print_json_lines(rows: Iterable[VerdictRow], **extra: str) -> None:
    remaining = iter(rows)
    while some := list(islice(remaining, _LINES_AT_ONCE)):
        print_json(*(json.dumps(row.as_json | extra) for row in some))


class VerdictListing:
    """A table of a run's first verdicts. It is printed as soon as it is full, or else at the end."""

    def __init__(self, console: Console, check: RowCheck = lambda _: None) -> None:
        self._console, self._check = console, check
        self._lines: list[list[object]] = []
        self._count = 0

    def add(self, rows: Iterable[VerdictRow]) -> None:
        for row in rows:
            self._count += 1
            if self._count <= _LISTED_CLAIMS:
                self._check(row)
                self._lines += _lines(row)
            if self._count == _LISTED_CLAIMS:
                self._print()

    def end(self) -> None:
        if self._count < _LISTED_CLAIMS:
            self._print()
        elif self._count > _LISTED_CLAIMS:
            say(self._console, f"and {self._count - _LISTED_CLAIMS:,} more, in verdicts.parquet")
        self._console.print()

    def _print(self) -> None:
        self._console.print(table(["id", "decision", "claim"], self._lines))


def _lines(row: VerdictRow) -> Iterator[list[object]]:
    """A row of several sentences is followed by each of them."""
    text = plain(row.reason if row.decision == Decision.INVALID else row.claim)
    if row.decision != Decision.INVALID:
        text.truncate(_CLAIM_WIDTH, overflow="ellipsis")
    if len(row.sentences or ()) < 2:
        yield [row.id, decision_text(row.decision), text]
        return
    yield [row.id, decision_text(row.decision), plain(row.question or text)]
    for _, decision, sentence, quote in islice(_sentences(row), _LISTED_SENTENCES):
        yield ["", Text("  ") + decision, Text("  ") + plain(sentence)]
        if quote:
            yield ["", "", Text("    ") + plain(quote, "dim")]


def _sentences(row: VerdictRow) -> Iterator[tuple[int, Text, str, str]]:
    for number, each in enumerate(row.sentences or (), 1):
        text, quote = (row.claim or "")[each["start"] : each["end"]], _quoted(each["quote"], each["source"])
        yield number, decision_text(each["decision"]), text, quote


def _quoted(quote: str | None, source: str | None) -> str:
    return "" if quote is None else f"“{quote}” ({source})" if source else quote


def print_quality(console: Console, headline: "Headline") -> None:
    if headline.has_labels:
        say(console, "How good is this committee on your data?", "bold")
        rows = [[it.title, f"{it.hits:,} of {it.trials:,}", it.share, it.likely] for it in headline.figures]
        console.print(table(["", "claims", "share", "95% interval"], rows))
        say(console, headline.comparison_in_words)


def print_summary(console: Console, run: Run) -> None:
    manifest, counts, screened = run.manifest, Counter[str](), 0
    for row in run.verdicts():
        counts[row.decision] += 1
        screened += row.screened
    policy, total = manifest.policy.get("name"), counts.total()
    names = f"from {manifest.source}, committee {manifest.committee}" + " (names unsigned)" * (manifest.version < 3)
    say(console, f"{total:,} claims {names}, policy {policy}")
    found = [(each, counts[each]) for each in Decision if counts[each]]
    lines = [[decision_text(each), f"{count:,}", f"{count / total:.0%}", MEANINGS[each]] for each, count in found]
    console.print(table(["decision", "claims", "share", "meaning"], lines))
    if counts[Decision.REVIEW]:
        say(console, "To decide those for review in a browser: " + shlex.join(["astral", "review", str(run.folder)]))
    for each in (each for each in (Decision.REVIEW, Decision.INVALID) if counts[each]):
        listing = shlex.join(["astral", "show", str(run.folder), "--outcome", each])
        say(console, f"To list the claims that are {TITLES[each]}: {listing}")
    say(console, describe_roster(run.roster))
    _print_unread(console, manifest.unread)
    if ruled := sum(bool(each.holding) for each in rulings_of(run).values()):
        say(console, f"A person has ruled on {ruled:,} of them. Rulings are not certified.", "cyan")
    for kept in sorted(run.folder.glob(f"{EARLIER}/*/{RULINGS}")):
        say(console, f"The rulings on an earlier try stay with that run, in {kept.parent}.", "cyan")
    if screened:
        say(console, f"Members set text aside in {screened:,} of them. `astral show RUN ID` quotes it.", "yellow")
    for path, proof in run.proofs().items():
        audit_misbehaviour(proof, run.roster)
        say(console, f"{proof.culprit} is proven to have committed {proof.accusation.offence}: {path}", "red")
    silences = Counter((row.assessor, row.silence or "") for row in run.judgments(_SILENCE))
    for (name, why), count in silences.most_common(20):
        say(console, f"{name} was silent on {count:,} of them: {why} (an unsigned note)", "yellow")
    if manifest.ask_again is not None:
        say(console, "Give the same command again to ask for what is missing. The other judgments are cached.")


def _print_unread(console: Console, unread: Sequence[Unread]) -> None:
    if unread:
        say(console, unread_in_words(len(unread)), "yellow")
    for each in unread[:_LISTED_UNREAD]:
        say(console, f"Not read: {each.source}: {each.reason}", "yellow")
    if len(unread) > _LISTED_UNREAD:
        say(console, f"The report and the manifest name the other {len(unread) - _LISTED_UNREAD:,}.", "yellow")


def print_suspicions(console: Console, run: Run) -> None:
    names = [member.name for member in run.roster.members]
    screened = filter(None, map(run.counted, run.verdicts(pc.field("screened"))))
    hidden = ((row.id, flag) for row in screened for claim in row.claims for flag in hidden_refutations(claim, names))
    for claim_id, flag in chain(thinner_evidence(run), hidden):
        say(console, f"Evidence may have been suppressed in {claim_id}: {flag}", "yellow")


def print_queue(console: Console, run: Run, word: str, check: RowCheck) -> None:
    """Every claim with this decision, or else this outcome, with who objected and the passage that they cited."""
    names, counts, rulings = [member.name for member in run.roster.members], Counter[str](), rulings_of(run)
    for row in run.verdicts():
        counts[its := row.decision if word in TITLES else row.outcome] += 1
        if its != word:
            continue
        check(row)
        console.print(plain(f"{row.id}: {row.claim or ''}", "bold"))
        whole = run.counted(row)
        console.print(plain(row.reason if whole is None else row_in_words(whole, names)))
        if whole is not None:
            _print_rulings(console, rulings.get(row.id))
            counted = whole.deciding
            objectors: dict[int, list[str]] = {passage: ["The replay"] for passage in counted.case.forged}
            for filer, passage in counted.tally.standing:
                objectors.setdefault(passage, []).append(names[filer])
            for passage, who in objectors.items():
                cited = counted.case.snapshot.passages[passage]
                console.print(plain(f"{', '.join(who)} objected, citing [{passage + 1}] {cited.titled} {cited.url}"))
        console.print()
    say(console, f"{counts[word]:,} of {counts.total():,} claims are {TITLES.get(word, word)}.")
    if word == Decision.REVIEW and counts[word]:
        say(console, "To decide them in a browser: " + shlex.join(["astral", "review", str(run.folder)]))


def _print_rulings(console: Console, ruled: Ruled | None) -> None:
    for line in [*ruled.history, ruled.summary] if ruled else ():
        say(console, line, "cyan")


def print_claim(console: Console, run: Run, row: VerdictRow) -> None:
    """Why one claim ended as it did."""
    claim_id = row.id
    if row.claim is not None:
        console.print(plain(f"Claim {claim_id}: {row.claim}"))
    console.print(decision_text(row.decision) + plain(f": {row.reason}"))
    if (whole := run.counted(row)) is None:
        return
    counted, names = whole.deciding, [member.name for member in run.roster.members]
    say(console, row_in_words(whole, names), "bold")
    ruled = rulings_of(run).get(claim_id)
    if row.decision == Decision.REVIEW and not (ruled and ruled.decision):
        settling = shlex.join(["astral", "rule", str(run.folder), claim_id])
        say(console, f"Read the evidence below. To settle it: {settling} accept|reject --reason TEXT")
    if len(whole.claims) > 1:
        console.print("", table(["", "decision", "sentence", "evidence"], list(_sentences(row))), "")
        say(console, f"The rest is about sentence {counted.case.position + 1}, which decided the row.")
    if row.unheard:
        say(console, f"Not heard: {', '.join(row.unheard)}", "yellow")
    _print_rulings(console, ruled)
    if row.score is not None:
        say(console, f"Score: {row.score:.3f}")
    if row.quote is not None:
        say(console, f"Quote: {_quoted(row.quote, row.source)}")
    say(console, f"Certificates: {', '.join(counted.certificates)}")
    say(console, f"Snapshot: {row.snapshot}")
    passages = [
        [f"[{number}]", f"{passage.titled} {passage.url}", provenance(counted.case.snapshot, number - 1)]
        for number, passage in enumerate(counted.case.snapshot.passages, 1)
    ]
    set_aside = {names[seat]: vote.set_aside for seat, vote in counted.attestations.items()}
    is_judged = counted.tally.daqc and not counted.case.forged
    accusations = [
        [names[seat], f"[{(said.passage or 0) + 1}]", "upheld" if said.passage in counted.case.forged else "dismissed"]
        for seat, said in counted.statements
        if said.kind is Kind.FRAUD
    ]
    pages = [
        [page.url or page.title, page.fetched, page.etag, page.last_modified] for page in counted.case.snapshot.pages
    ]
    sections = (
        (["", "evidence", "origin"], passages),
        (["pinned page", "fetched", "etag", "last modified"], pages),
        (["fraud alleged by", "in", "replay"], accusations),
        (["set aside", "from", "by"], set_aside_rows(counted.case.snapshot, set_aside)),
        (["member", "vote", "confidence", "cites", "found"], _votes(run, counted, names) if is_judged else []),
        (["counter by", "cites", "sustained by", "dismissed by", "state"], counter_rows(counted.tally, names)),
    )
    for headers, rows in sections:
        if rows:
            console.print("", table(headers, rows))


def _votes(run: Run, counted: CountedClaim, names: Sequence[str]) -> list[list[str]]:
    rows = run.judgments(CLEAN_ATTESTATION & (pc.field("id") == counted.case.id))
    notes = (row for row in rows if row.sentence == counted.case.sentence and row.silence)
    silences = {row.assessor: f"{row.silence} (an unsigned note)" for row in notes}
    for seat, said in counted.statements:
        if said.kind in (Kind.ABSTAIN, Kind.UNCHECKED):
            silences[names[seat]] = said.grounds.finding if said.grounds else Finding.NO_CLAIM
    votes = counted.attestations
    return [
        [*vote_row(name, vote.kind, vote.confidence or 0, vote.passage or 0), _found(counted, vote)]
        if (vote := votes.get(seat))
        else [name, f"none: {silences.get(name, 'no answer')}", "", "", ""]
        for seat, name in enumerate(names)
    ]


def _found(counted: CountedClaim, vote: Statement) -> str:
    if vote.grounds is None or (quote := vote.grounds.quote) is None:
        return vote.grounds.finding if vote.grounds else ""
    return f"{vote.grounds.finding}: {counted.case.snapshot.passages[quote.passage].titled[quote.start : quote.end]}"

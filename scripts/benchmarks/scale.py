"""How time and memory grow with the claims and the seats. Each figure is of a whole command, with recorded members."""

from collections.abc import Iterator

from committee.roster import MAX_SEATS
from farm.bench.ratios import Ratio, cold_home
from farm.inputs.reading import Claims
from farm.runs.folder import ROSTER
from scripts.benchmarks.commands import Usage, measure_command
from scripts.benchmarks.workload import MEMBERS, write_workload

# Several blocks of the largest committee, which takes a hundred times as long for a claim.
_MOST_CLAIMS_FOR_SEATS = 256


def growth_of_time(claims: Claims, size: int, suffix: str) -> Iterator[Ratio]:
    small, large = (_decide("verify", claims, count, suffix=suffix) for count in (size, 10 * size))
    note = f"{large.peak_bytes / 1e6:.0f} MB against {small.peak_bytes / 1e6:.0f}"
    yield Ratio(f"verify, {10 * size:,} claims in {suffix}", f"{size:,}", large.seconds, small.seconds, "seconds", note)


def growth_of_memory(claims: Claims, size: int) -> Iterator[Ratio]:
    small, large = (_use_a_run(claims, count) for count in (size, 10 * size))
    for name in small:
        peaks, note = (each[name].peak_bytes / 1e6 for each in (large, small)), f"{large[name].seconds:.0f} seconds"
        yield Ratio(f"peak memory of {name}, {10 * size:,} claims", f"{size:,}", next(peaks), next(peaks), "MB", note)


def largest_committee(claims: Claims, size: int) -> Iterator[Ratio]:
    count = min(size, _MOST_CLAIMS_FOR_SEATS)
    usual, largest = (_decide("verify", claims, count, members=members) for members in (MEMBERS, MAX_SEATS))
    what, note = f"peak memory of verify, {MAX_SEATS} seats", f"{count:,} claims in {largest.seconds:.0f} seconds"
    yield Ratio(what, f"{MEMBERS} seats", largest.peak_bytes / 1e6, usual.peak_bytes / 1e6, "MB", note)


def growth_of_scoring(claims: Claims, size: int) -> Iterator[Ratio]:
    small, large = (_decide("score", claims, count) for count in (size, 10 * size))
    note = f"{large.seconds / size * 100:.2f} ms a claim, in {large.peak_bytes / 1e6:.0f} MB"
    yield Ratio(f"score, {10 * size:,} claims", f"{size:,}", large.seconds, small.seconds, "seconds", note)


def _decide(command: str, claims: Claims, size: int, *, suffix: str = ".jsonl", members: int = MEMBERS) -> Usage:
    with cold_home() as home:
        file, committee = write_workload(claims, size, home, suffix=suffix, members=members)
        return measure_command(command, file, "--committee", committee, "--out", home / "run")


def _use_a_run(claims: Claims, size: int) -> dict[str, Usage]:
    with cold_home() as home:
        file, committee, run = *write_workload(claims, size, home), home / "run"
        return {
            "verify": measure_command("verify", file, "--committee", committee, "--out", run),
            "audit": measure_command("audit", run, "--roster", run / ROSTER),
            "show": measure_command("show", run),
            "export": measure_command("export", run, str(size - 1)),
        }

"""`astral merge`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from farm.cli import options
from farm.cli.inspect import read_file
from farm.cli.terminal import log, reporting, say
from farm.errors import InputError

if TYPE_CHECKING:
    from committee.merging.guard import MergeRecord


def merge(
    task_file: Annotated[Path, Option("--task", metavar="TASK.json", help="The branches, evidence and invariants.")],
    partials: Annotated[list[Path] | None, Argument(metavar="PARTIAL...", help="What the branches signed.")] = None,
    committee: options.CommitteeName = None,
    policy: options.PolicyName = "default",
    out: options.Out = None,
    only_hash: Annotated[bool, Option("--hash", help="Only print the task's hash, which partials name.")] = False,
    allow_host: options.AllowedHosts = None,
    ray_address: options.RayAddress = None,
) -> None:
    """Print the merge of a fan-out's branches if its closure has a quorum, and refuse otherwise."""
    from committee.merging import guard
    from evidence_store.files import write_atomically
    from farm.config.policies import load_policy
    from farm.coordinator.merging import Attester, read_task
    from farm.coordinator.verifier import open_verifier
    from farm.home import astral_home
    from farm.pins.store import Pins
    from farm.runs.folder import MERGE
    from farm.runs.writing import default_folder

    policy_file = load_policy(policy)
    with reporting() as reporter:
        task = read_task(task_file, Pins(astral_home(), allow_host or (), reporter))
        if only_hash:
            print(task.hash.hex())
            return
        if not partials:
            raise InputError("give the partials to merge")
        given = [read_file(path, guard.MAX_PARTIAL_BYTES + 1) for path in partials]
        with open_verifier(committee, policy_file, ray_address, reporter) as verifier:
            attest = Attester(task, verifier, out or partial(default_folder, "merge"))
            record = guard.merge(task, given, attest, verifier.roster)
    write_atomically(attest.run.folder / MERGE, record.to_json().encode())
    _explain(record, dict(zip(given, partials, strict=True)))
    say(log, f"Record: {attest.run.folder / MERGE}")
    if record.merged is None:
        raise Exit(1)
    print(record.merged.artifact)


def _explain(record: "MergeRecord", files: dict[bytes, Path]) -> None:
    from committee.merging.partials import Partial
    from evidence_store.hashing import hash_bytes

    names = {}
    for data, path in files.items():
        if hash_bytes(data) in record.foreign:
            say(log, f"Discarded {path}: it is no partial that a branch signed for this task", "yellow")
        else:
            names[Partial.from_json(data).hash] = str(path)
    for each in record.discarded:
        say(log, f"Discarded {names[each.partial]}: {each.cause}", "yellow")
    if (refusal := record.refusal) is not None:
        where = f" at {refusal.field}" if refusal.field else ""
        say(log, f"Refused under condition {refusal.condition}{where}: {refusal.cause}", "red")
        say(log, "Behind it: " + (", ".join(names.get(each, each.hex()) for each in refusal.partials) or "no partial"))

"""`astral merge`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from farm.cli import options
from farm.cli.terminal import log, print_json, reporting, say
from farm.errors import InputError, read_file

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
    from committee.merging.partials import MAX_PARTIAL_BYTES
    from evidence_store.files import write_atomically
    from farm.config.policies import load_policy
    from farm.coordinator.merging import Attester, read_task
    from farm.coordinator.verifier import open_verifier
    from farm.evidence.pins.store import Pins
    from farm.home import astral_home
    from farm.runs.folder import MERGE
    from farm.runs.writing import default_folder

    policy_file = load_policy(policy)
    with reporting() as reporter:
        task = read_task(task_file, Pins(astral_home(), allow_host or (), reporter), reporter.note)
        if only_hash:
            print(task.hash.hex())
            return
        if not partials:
            raise InputError("give the partials to merge")
        given = [read_file(path, MAX_PARTIAL_BYTES + 1) for path in partials]
        with open_verifier(committee, policy_file, ray_address, reporter) as verifier:
            attest = Attester(task, verifier, out or partial(default_folder, "merge"))
            record = guard.merge(task, given, attest, verifier.roster, by_value=attest.by_value)
    write_atomically(attest.run.folder / MERGE, record.to_json().encode())
    _explain(record, dict(zip(given, partials, strict=True)))
    say(log, f"Record: {attest.run.folder / MERGE}")
    if record.merged is None:
        raise Exit(1)
    print_json(record.merged.artifact)


def _explain(record: "MergeRecord", files: dict[bytes, Path]) -> None:
    from committee.merging.partials import Partial
    from evidence_store.hashing import hash_bytes

    names = {}
    for data, path in files.items():
        if hash_bytes(data) in record.foreign:
            say(log, f"Discarded {path}: it is no partial that a branch signed for this task", "yellow")
        else:
            names[Partial.from_json(data).hash] = str(path)
    for line in record.explanation(names):
        say(log, line, "red" if line.startswith("Refused") else "yellow" if line.startswith("Discarded") else "")


def keygen(path: Annotated[Path, Argument(metavar="KEY", help="A new file for the private key.")]) -> None:
    """Make a branch's key, and print the public half for the task's `branches`."""
    from farm.coordinator.keys import read_key, write_key

    if path.exists():
        raise InputError(f"{path} exists, and a key is never overwritten")
    write_key(path)
    print(bytes(read_key(path, "a branch").verify_key).hex())


def sign(
    result: Annotated[
        Path, Argument(metavar="RESULT.json", help="Fields, tool calls, or both as `fields` and `trace`.")
    ],
    task_file: Annotated[Path, Option("--task", metavar="TASK.json", help="The task that the branch worked on.")],
    key: Annotated[Path, Option("--key", metavar="KEY", help="The branch's key, from `astral keygen`.")],
    base: Annotated[Path | None, Option(metavar="PARTIAL", help="The partial that this one extends.")] = None,
    prefix: Annotated[bool, Option("--prefix", help="More steps may follow these.")] = False,
    allow_host: options.AllowedHosts = None,
) -> None:
    """Print a branch's result as a signed partial, for `astral merge`."""
    from committee.codec import parse_json
    from committee.merging.partials import MAX_PARTIAL_BYTES, Partial, sign_partial
    from committee.merging.shapes import result_of
    from farm.coordinator.keys import read_key
    from farm.coordinator.merging import read_task
    from farm.evidence.pins.store import Pins
    from farm.home import astral_home
    from farm.inputs.files.opening import read_text

    with reporting() as reporter:
        task = read_task(task_file, Pins(astral_home(), allow_host or (), reporter), reporter.note)
    try:
        extended = Partial.from_json(read_file(base, MAX_PARTIAL_BYTES)) if base else None
        fields, trace = result_of(parse_json(read_text(result)))
        print_json(sign_partial(task, read_key(key, "a branch"), fields, trace, extended, prefix=prefix).to_json())
    except ValueError as error:
        raise InputError(f"cannot sign {result}: {error}") from error

"""`astral serve`, `roster` and `token`: what the operator of a server does."""

import threading
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from farm.cli import options
from farm.cli.terminal import describe_roster, log, print_json, print_table, reporting, results, say
from farm.errors import InputError


def serve(
    evidence: Annotated[
        list[str] | None,
        Option(metavar="NAME=PATH", help="Hold these documents under a name, and take up changes. May be repeated."),
    ] = None,
    committee: options.CommitteeName = None,
    policy: options.PolicyName = "default",
    host: Annotated[str, Option("--host", metavar="H", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="P", help="0 takes any free port.")] = 8000,
    tls_cert: Annotated[Path | None, Option(metavar="PEM", help="A certificate chain, to serve HTTPS.")] = None,
    tls_key: Annotated[Path | None, Option(metavar="PEM", help="Its private key.")] = None,
    has_proxy: Annotated[
        bool, Option("--behind-tls-proxy", help="Allow plain HTTP beyond loopback, since a proxy adds TLS.")
    ] = False,
    keep_evidence: Annotated[
        float, Option(min=0, metavar="HOURS", help="Delete a finished hearing's evidence after so long.")
    ] = 24,
    keep_runs: Annotated[
        float | None, Option(min=0, metavar="HOURS", help="Delete clients' runs after so long. By default, never.")
    ] = None,
    ray_address: options.RayAddress = None,
) -> None:
    """Keep a committee's models warm, to check answers, guard a bot, or sit on other committees."""
    if not all(map(find_spec, ("cachetools", "fastapi", "uvicorn", "prometheus_client"))):
        raise InputError("serving needs the `serve` extra: pip install '.[serve]'")
    from farm.config.policies import load_policy
    from farm.home import astral_home
    from farm.progress import Quiet
    from farm.serving import server
    from farm.serving.tokens import Tokens

    policy_file, tokens, reporter = load_policy(policy), Tokens(astral_home()), Quiet(lambda note: say(log, note))
    with (
        closing(server.listen(host, port, tls_cert, tls_key, has_proxy=has_proxy)) as listener,
        server.open_service(committee, policy_file, evidence or (), tokens, ray_address, reporter) as service,
    ):
        lifetimes = keep_evidence * 3600, keep_runs and keep_runs * 3600
        threading.Thread(target=service.sweep, args=lifetimes, daemon=True).start()
        server.run(service, tokens, listener, tls_cert, tls_key)


def roster(
    committee: options.CommitteeName = None,
    policy: options.PolicyName = "default",
    url: Annotated[
        str | None,
        Option("--url", metavar="URL", help="Print the entries by which others seat these members, served at URL."),
    ] = None,
    approve: Annotated[
        Path | None, Option(metavar="ROSTER.json", help="Let this home's served members sign for that roster.")
    ] = None,
    ray_address: options.RayAddress = None,
) -> None:
    """Print a committee's roster or its entries for hire, or approve another's roster."""
    from farm.cli.audit import read_roster
    from farm.config.committees import committee_toml, served_entry
    from farm.config.files import shipped
    from farm.config.policies import load_policy
    from farm.coordinator.verifier import open_verifier
    from farm.home import astral_home
    from farm.serving.hearings import approvals

    if approve is not None:
        theirs = read_roster(approve)
        say(results, describe_roster(theirs))
        for seat in theirs.members:
            described = seat.model_dump(mode="json", exclude={"name"}, exclude_none=True)
            print_table(results, seat.name, ["", ""], [[key.replace("_", " "), its] for key, its in described.items()])
        names = {load_policy(name).committed().hash: name for name in (*shipped("policies"), policy)}
        for its in theirs.policies:
            say(results, f"Policy {its.hex()}: {names.get(its, 'none that ships, nor the one given with --policy')}")
        say(results, f"Approved. To withdraw that, delete {approvals.approve(astral_home(), theirs)}")
        return
    policy_file = load_policy(policy)
    with reporting() as reporter, open_verifier(committee, policy_file, ray_address, reporter) as verifier:
        keys, own = verifier.keys, verifier.roster
    if url is None:
        print_json(own.to_json())
        say(log, describe_roster(own))
    else:
        print(committee_toml([served_entry(own.members[seat], url) for seat in keys]), end="")


def token(
    action: Annotated[Literal["add", "revoke", "list"], Argument(metavar="add|revoke|list")],
    client: Annotated[str, Argument(metavar="[CLIENT]")] = "",
) -> None:
    """Make, revoke or list the clients' tokens for `astral serve`. A running server follows at once."""
    from farm.home import astral_home
    from farm.serving.tokens import Tokens

    tokens = Tokens(astral_home())
    if action == "add":
        print(tokens.add(client))
    elif action == "revoke":
        tokens.revoke(client)
    else:
        for name in sorted(tokens.clients()):
            say(results, name)

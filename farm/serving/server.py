"""Runs the server until a signal, and then until every accepted request has its answer."""

import signal
import socket
import ssl
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ipaddress import ip_address
from pathlib import Path

import uvicorn

from farm.config.policies import PolicyFile
from farm.coordinator.verifier import Verifier
from farm.errors import InputError, RunError
from farm.judging.seating import open_assessors, refuse_turns
from farm.progress import Reporter
from farm.serving.app import make_app
from farm.serving.documents import index_sets
from farm.serving.http.connections import ImpatientProtocol
from farm.serving.service import Service
from farm.serving.tokens import Tokens
from farm.training.calibration.defaults import choose_calibrations

_DRAIN_SECONDS, _SWITCH_SECONDS = 600, 0.0002


def listen(host: str, port: int, certificate: Path | None, key: Path | None, *, has_proxy: bool) -> socket.socket:
    """Before any model loads, so that a mistake costs no time."""
    if certificate is not None:
        try:
            ssl.create_default_context(ssl.Purpose.CLIENT_AUTH).load_cert_chain(certificate, key)
        except OSError as error:
            raise InputError(f"cannot use the certificate {certificate} with its key: {error}") from error
    elif key is not None:
        raise InputError("--tls-key needs --tls-cert")
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if certificate is None and not has_proxy and not ip_address(address[0]).is_loopback:
            raise InputError(
                f"on {host}, tokens and claims would travel in the clear. "
                "Give --tls-cert, or --behind-tls-proxy if a proxy in front of this server adds TLS."
            )
        listener = socket.create_server(address, family=family, backlog=1024)
    except OSError as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}") from error
    # asyncio leaves this off for a socket that it did not make, and each small reply would wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _address_of(listener: socket.socket, *, has_tls: bool) -> str:
    """A browser refuses 0.0.0.0, so a server that listens everywhere gives its machine's name."""
    host, port = listener.getsockname()[:2]
    name = socket.gethostname() if ip_address(host).is_unspecified else f"[{host}]" if ":" in host else host
    return f"{'https' if has_tls else 'http'}://{name}:{port}"


@contextmanager
def open_service(
    committee: str | None,
    policy: PolicyFile,
    evidence: Sequence[str],
    tokens: Tokens,
    ray_address: str | None,
    reporter: Reporter,
) -> Iterator[Service]:
    """With its documents indexed, and then its models loaded, which takes longer."""
    documents = index_sets(evidence, policy, reporter)
    with open_assessors(committee, policy, ray_address, reporter) as assessors:
        refuse_turns(assessors)
        verifier = Verifier(assessors.calibrated(choose_calibrations(assessors, policy, reporter)), policy, reporter)
        assessors.runner.warm()
        yield Service(verifier, documents, tokens.are_several)


def run(service: Service, tokens: Tokens, listener: socket.socket, certificate: Path | None, key: Path | None) -> None:
    password = f"the token in {tokens.owner_file}" if tokens.ensure_owner() else "the token in ASTRAL_TOKEN"
    config = uvicorn.Config(
        make_app(service, tokens),
        ssl_certfile=certificate,
        ssl_keyfile=key,
        log_level="warning",
        http=ImpatientProtocol,
        ws="none",
        server_header=False,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )
    server = uvicorn.Server(config)

    def serve() -> None:
        try:
            server.run([listener])
        finally:
            service.batcher.stop()

    # Ray has set a handler of its own by now, which would end the process at once.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, server.handle_exit)
    # A thread that comes back from a read or a write waits this long for one that computes.
    sys.setswitchinterval(_SWITCH_SECONDS)
    threading.Thread(target=serve, daemon=True).start()
    service.note(f"The address below leads to the docs. Sign in with any name, and as the password {password}.")
    service.note(f"Serving on {_address_of(listener, has_tls=certificate is not None)}")
    service.batcher.work()
    if not server.should_exit:
        raise RunError("the server stopped by itself")

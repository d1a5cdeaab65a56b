"""Whether an address is this machine's, and HTTP clients that never send such a request through a proxy."""

from contextlib import suppress
from ipaddress import ip_address
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

if TYPE_CHECKING:
    import httpx


def is_this_machine(url: str) -> bool:
    host = (urlsplit(url).hostname or "").rstrip(".")
    with suppress(ValueError):
        return ip_address(host).is_loopback or ip_address(host).is_unspecified
    return host == "localhost" or host.endswith(".localhost")


def http_client(url: str, **options: Any) -> "httpx.Client":
    import httpx

    # With a transport of its own, a client takes no proxy from the environment.
    own = httpx.HTTPTransport(verify=options.get("verify", True)) if is_this_machine(url) else None
    return httpx.Client(transport=own, **options)

"""Fetches one URL, within limits on size, time, redirects and where it may lead."""

import asyncio
import socket
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import metadata

import httpx

from farm.errors import InputError
from farm.evidence.pins.addresses import is_public

MAX_BYTES = 5 * 2**20
MAX_SECONDS = 60
MAX_REDIRECTS = 5


class FetchError(InputError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Fetched:
    url: str
    """After any redirects."""
    headers: httpx.Headers
    charset: str | None
    body: bytes


def fetch(url: str, allowed_hosts: Collection[str] = ()) -> Fetched:
    try:
        # On a thread, since the caller may be inside an event loop already.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(
                asyncio.run, asyncio.wait_for(_follow(httpx.URL(url), allowed_hosts), MAX_SECONDS)
            ).result()
    except TimeoutError as error:
        raise FetchError(f"{url} took more than {MAX_SECONDS} seconds") from error
    except (httpx.HTTPError, httpx.InvalidURL, OSError, UnicodeError, OverflowError) as error:
        raise FetchError(f"cannot fetch {url}: {error or type(error).__name__}") from error


async def _follow(url: httpx.URL, allowed_hosts: Collection[str]) -> Fetched:
    headers = {"User-Agent": f"astral-farm/{metadata.version('astral-farm')}", "Accept-Encoding": "gzip"}
    for _ in range(MAX_REDIRECTS + 1):
        addresses = await _checked_addresses(url, allowed_hosts)
        # A proxy would resolve the name again, out of the guard's sight.
        async with httpx.AsyncClient(trust_env=False, timeout=None, headers=headers) as client:
            response = await _open(client, url, addresses)
            if not response.has_redirect_location:
                return Fetched(str(url), response.headers, response.charset_encoding, await _body(response, url))
        url = url.join(response.headers["location"])
    raise FetchError(f"more than {MAX_REDIRECTS} redirects, the last to {url}")


async def _checked_addresses(url: httpx.URL, allowed_hosts: Collection[str]) -> list[str]:
    if url.scheme not in ("http", "https") or not url.host:
        raise FetchError(f"{url} is not an http or https address")
    if url.userinfo:
        raise FetchError(f"the address of {url.host} holds a user name, which every bundle would show")
    found = await asyncio.get_running_loop().getaddrinfo(url.raw_host, None, type=socket.SOCK_STREAM)
    addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
    if url.host not in allowed_hosts and not all(map(is_public, addresses)):
        raise FetchError(f"{url.host} is not a public address; to fetch from it, give --allow-host {url.host}")
    return addresses


async def _open(client: httpx.AsyncClient, url: httpx.URL, addresses: list[str]) -> httpx.Response:
    """It connects to an address that was checked, so that a second look-up cannot give another."""
    headers, extensions = {"Host": url.netloc.decode()}, {"sni_hostname": url.raw_host.decode()}
    request = client.build_request("GET", url.copy_with(host=addresses[0]), headers=headers, extensions=extensions)
    try:
        return await client.send(request, stream=True)
    except httpx.ConnectError:
        if len(addresses) == 1:
            raise
        return await _open(client, url, addresses[1:])


async def _body(response: httpx.Response, url: httpx.URL) -> bytes:
    if response.status_code != httpx.codes.OK:
        raise FetchError(f"{url} answered with status {response.status_code}", response.status_code)
    # One chunk of any stronger compression could unpack to gigabytes before it is counted.
    if response.headers.get("content-encoding", "gzip").lower() not in ("gzip", "identity"):
        raise FetchError(f"{url} came in an encoding that was not asked for")
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > MAX_BYTES:
            raise FetchError(f"{url} is larger than {MAX_BYTES:,} bytes")
    return bytes(body)

"""`astral pin`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from farm.cli import options
from farm.cli.terminal import print_json, reporting
from farm.errors import InputError


def pin(
    sources: Annotated[
        list[str],
        Argument(metavar="URL|FILE...", help="HTML, JSON or text; a folder of documents; or a tool, as .wasm or .wat."),
    ],
    quote: Annotated[
        str | None, Option(metavar="TEXT", help="Print this excerpt, with a tool call that proves it.")
    ] = None,
    refresh: Annotated[bool, Option("--refresh", help="Fetch again, even if the URL is pinned.")] = False,
    show_text: Annotated[bool, Option("--text", help="Add the extracted text to what is printed.")] = False,
    allow_host: options.AllowedHosts = None,
) -> None:
    """Keep a page as it is now, and print it as evidence for a claims file."""
    from farm.evidence.pins.store import Pins, pin_of, quotation
    from farm.home import astral_home

    with reporting() as reporter:
        pins = Pins(astral_home(), allow_host or (), reporter)
        for source in sources:
            if "://" in source:
                page = (None if refresh else pins.pinned_from(source)) or pins.pin_url(source)
            elif Path(source).is_dir():
                from farm.config.policies import load_policy
                from farm.evidence.collection import pinned_documents

                its = pinned_documents([Path(source)], astral_home(), load_policy("default"), reporter)
                skipped = {each.source: each.reason for each in its.unread}
                print_json(json.dumps({"set": its.hash.hex(), "skipped": skipped}))
                continue
            elif Path(source).suffix in (".wasm", ".wat"):
                print_json(json.dumps({"module": pins.pin_module(Path(source)).hex()}))
                continue
            else:
                page = pins.pin_file(Path(source))
            if quote is not None and (not quote.strip() or quote not in page.text):
                raise InputError(f"{source} does not say {quote!r}; --text shows what was extracted")
            evidence = {"pin": pin_of(page).hex()} if quote is None else quotation(page, page.text.index(quote), quote)
            about = {"title": page.title, "url": page.url, "fetched": page.fetched}
            print_json(json.dumps(evidence | about | ({"extracted": page.text} if show_text else {})))

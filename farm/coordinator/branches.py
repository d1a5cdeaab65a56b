"""Signs for branches that run in the caller's own process, and so have no keys of their own."""

import asyncio
from collections.abc import Awaitable, Iterable, Mapping
from inspect import isawaitable, iscoroutine
from typing import Any

from nacl.signing import SigningKey
from pydantic import BaseModel

from committee.merging.partials import Partial, Task, sign_partial
from committee.merging.shapes import result_of
from farm.arguments import listed
from farm.errors import InputError

Results = Mapping[str, Any] | Iterable[Any]
"""Each branch's result, by its name or in a list. None or an exception stands for a branch that failed."""


def by_branch(results: Results) -> dict[str, Any]:
    if isinstance(results, str | bytes | BaseModel) or not isinstance(results, Iterable):
        raise InputError(f"the results must be a list, or a dict by branch, and are a {type(results).__name__}")
    if isinstance(results, Mapping):
        return {str(name): result for name, result in results.items()}
    return {f"branch-{number}": result for number, result in enumerate(results, 1)}


def signed(task: Task, keys: Mapping[str, SigningKey], results: Results) -> list[Partial]:
    partials = []
    for name, result in by_branch(results).items():
        if name not in keys:
            raise InputError(f"{name} is no branch of the first fan-out")
        try:
            if not (result is None or isinstance(result, BaseException)):
                partials.append(sign_partial(task, keys[name], *result_of(result)))
        except ValueError as error:
            raise InputError(f"the result of {name}: {error}") from error
    return partials


def given_partials(given: Iterable[Partial | bytes | None]) -> list[Partial | bytes]:
    """None stands for a branch that failed."""
    partials = list(listed("partials", given))
    for number, each in enumerate(partials, 1):
        if not isinstance(each, Partial | bytes | None):
            raise InputError(f"partial {number} must be a `Partial` or its bytes, and is a {type(each).__name__}")
    return [each for each in partials if each is not None]


def awaited(value: Any, loop: asyncio.AbstractEventLoop | None = None) -> Any:
    """The value of what an `async` function returned, for a thread that may block. It runs on any `loop` given."""

    async def wait(awaitable: Awaitable[Any]) -> Any:
        return await awaitable

    if not isawaitable(value):
        return value
    if loop is not None:
        return asyncio.run_coroutine_threadsafe(wait(value), loop).result()
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return asyncio.run(wait(value))
    if iscoroutine(value):
        value.close()
    raise InputError("an async `fan_out_again` cannot run while this call blocks its loop; use `amerge_results`")

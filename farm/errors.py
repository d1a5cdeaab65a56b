"""Failures that a user can act on. The message names the cause."""


class FarmError(Exception):
    exit_status: int


class InputError(FarmError):
    """Bad usage or input."""

    exit_status = 2


class RunError(FarmError):
    """The work could not be finished."""

    exit_status = 1

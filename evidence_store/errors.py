"""The base of every failure that a user can act on. It is here so that all three packages can derive from it."""


class FarmError(Exception):
    """The message names the cause. `exit_status` is what a command then exits with."""

    exit_status = 1

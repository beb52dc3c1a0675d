"""Errors meant for people. Each message names the cause and the fix."""


class RalphError(Exception):
    """Something the loop depends on failed."""

    exit_status = 1


class Refusal(RalphError):
    """Bad usage or input. Nothing was started or written."""

    exit_status = 2


class CannotStart(RalphError):
    """A program could not be started."""


class Aborted(RalphError):
    """Work was cut short, because its result is no longer needed."""

    def __init__(self) -> None:
        super().__init__("It is no longer needed.")

"""Errors meant for people. Each message names the cause and the mend."""


class RalphError(Exception):
    """Something the loop depends on failed."""

    exit_status = 1


class Refusal(RalphError):
    """Bad usage or input. Nothing was started or written."""

    exit_status = 2


def explain(error: Exception) -> str:
    return str(error) if isinstance(error, RalphError | OSError) else f"Unexpected {error!r}"

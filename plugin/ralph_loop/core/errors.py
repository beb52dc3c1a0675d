"""Errors meant for people. Each message names the cause and the mend."""


class RalphError(Exception):
    """Something the loop depends on failed."""

    exit_status = 1


class Refusal(RalphError):
    """Bad usage or input. Nothing was started or written."""

    exit_status = 2


def explain(error: Exception) -> str:
    """Never by `repr`, which for some errors holds a whole file."""
    expected = isinstance(error, RalphError | OSError)
    return str(error) if expected else f"Unexpected {type(error).__name__}: {error}"

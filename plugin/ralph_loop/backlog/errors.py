"""The ways in which a stage, an attempt or a whole run is cut short."""

from ralph_loop.core.errors import RalphError
from ralph_loop.core.state import Ending, Status


class StopRun(RalphError):
    """Ends the whole run. The next run resumes any unfinished task."""

    def __init__(self, status: Status, why: str) -> None:
        super().__init__(why)
        self.status = status


class CannotLand(RalphError):
    """Ends a task's loop from one of its stages. By default, its proven work is held for later."""

    def __init__(self, why: str, ending: Ending = Ending.HELD) -> None:
        super().__init__(why)
        self.ending = ending


class NeedsTurn(RalphError):
    """Sends a task back to its agent from one of its stages."""


class FilesAltered(RalphError):
    """A stage has changed files that were verified already."""

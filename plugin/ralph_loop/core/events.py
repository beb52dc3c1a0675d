"""What can happen to a loop.

An event with a `ticket` reports on one step, and counts only while the loop is still at that step.
"""

from typing import NamedTuple

from ralph_loop.core.settings import Settings
from ralph_loop.core.state import Ending, Failure, Finding, Note, Owner, Usage


class Started(NamedTuple):
    pass


class Resumed(NamedTuple):
    ticket: int
    owner: Owner
    settings: Settings
    verifiers: tuple[str, ...]
    tree: str
    last_turn: str
    has_oracle: bool = True


class UserSpoke(NamedTuple):
    note: Note
    details: dict[str, str]


class Said(NamedTuple):
    """From a terminal. Unlike a message in the conversation, the agent has not seen it."""

    note: Note


class PauseAsked(NamedTuple):
    why: str = "Paused by the user."  # nothing takes the request back


class Landed(NamedTuple):
    """A task's work is on its target branch. It counts even if the loop was stopped meanwhile."""

    detail: str


class Cancelled(NamedTuple):
    detail: str = ""


class Spent(NamedTuple):
    bill: str  # an id, so that it is paid once
    usage: Usage
    more_to_come: bool = False  # the agent is about to call its model again


class TimePassed(NamedTuple):
    pass


class TurnEnded(NamedTuple):
    ticket: int
    turn: str
    reply: str
    tree: str
    context_tokens: int = 0


class Failed(NamedTuple):
    ticket: int
    failure: Failure
    last_turn: str


class Waited(NamedTuple):
    ticket: int


class StepLost(NamedTuple):
    """The step will never report, as when a compaction cuts a turn short. It is done again."""

    ticket: int
    last_turn: str


class Overflowed(NamedTuple):
    """The model refused the conversation as too long."""

    ticket: int


class Moved(NamedTuple):
    """The turn takes place in a new conversation."""

    ticket: int
    conversation: str


class Judged(NamedTuple):
    ticket: int
    finding: Finding
    tree: str


class Planned(NamedTuple):
    ticket: int
    plan: str


class Inherited(NamedTuple):
    """Work that an earlier run proved, but could not land, stands in for the first turn."""

    ticket: int
    tree: str


class FollowUp(NamedTuple):
    """A stage has more for the agent to do: an audit, or a mend for a git hook or for CI."""

    ticket: int
    finding: Finding
    tree: str


class Altered(NamedTuple):
    """A stage changed files that were already verified."""

    ticket: int
    finding: Finding
    tree: str


class Interrupted(NamedTuple):
    ticket: int
    detail: str
    ending: Ending = Ending.INTERRUPTED


StageReport = Planned | Inherited | FollowUp | Altered
TurnReport = TurnEnded | Failed | Waited | StepLost | Overflowed | Moved
Report = TurnReport | StageReport | Judged | Interrupted
Order = UserSpoke | Said | PauseAsked | Cancelled
Event = Started | Resumed | Spent | TimePassed | Landed | Order | Report

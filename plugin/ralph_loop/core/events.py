"""What can happen to a loop.

An event with a `ticket` reports on one step, and counts only while the loop is still at that step.
"""

from ralph_loop.core.scores import Score, Scores, Try
from ralph_loop.core.settings import Settings
from ralph_loop.core.spending import Rates
from ralph_loop.core.state import (
    Ending,
    Failure,
    Finding,
    Note,
    Owner,
    StageResult,
    ToolCalls,
    Usage,
)
from ralph_loop.core.variant import Variant


class Started(Variant):
    pass


class Resumed(Variant):
    ticket: int
    owner: Owner
    settings: Settings
    verifiers: tuple[str, ...]
    fingerprint: str
    last_turn: str
    has_oracle: bool = True
    check_subfolder: str = ""
    rates: tuple[Rates, ...] = ()
    scores: Scores | None = None  # It is set if the best files or the metric have changed.


class UserSpoke(Variant):
    """The user typed a message in the conversation, where the agent sees it."""

    note: Note
    details: dict[str, str]


class Said(Variant):
    """The user added to the task with `say`. The agent has not seen it yet."""

    note: Note


class PauseAsked(Variant):
    why: str = "Paused by the user."  # An empty reason withdraws the request.


class Landed(Variant):
    """A task's work is on its target branch. It counts even if the loop was stopped meanwhile."""

    detail: str


class Cancelled(Variant):
    detail: str = ""


class Spent(Variant):
    bill: str  # This identifies the model call, so that it is counted once.
    usage: Usage
    more_to_come: bool = False  # The agent is about to call its model again.
    agent: str = ""
    call: str = ""  # If set, a later bill for this call of the agent may bring the cost.
    tools: ToolCalls = ToolCalls()
    rates: tuple[Rates, ...] = ()


class TimePassed(Variant):
    pass


class PermissionAsked(Variant):
    """A host's dialog asks the user whether the agent may use a tool."""

    ticket: int
    tool: str  # It is empty once no dialog is open any more.


class Denied(Variant):
    """The agent's permissions refused these tool calls."""

    tools: tuple[str, ...]


class TurnEnded(Variant):
    ticket: int
    turn: str
    reply: str
    fingerprint: str
    context_tokens: int = 0


class Failed(Variant):
    ticket: int
    failure: Failure
    last_turn: str


class Waited(Variant):
    ticket: int


class StepLost(Variant):
    """The step will never report, as when a compaction cuts a turn short. It is retried."""

    ticket: int
    last_turn: str


class Overflowed(Variant):
    """The model refused the conversation as too long."""

    ticket: int


class Moved(Variant):
    """The turn takes place in a new conversation."""

    ticket: int
    conversation: str


class Judged(Variant):
    ticket: int
    finding: Finding
    fingerprint: str


class BaselineTaken(Variant):
    ticket: int
    failures: str
    score: Score | None = None
    stopped_by_sandbox: str = ""  # If a check's failure shows that, this explains it.


class Settled(Variant):
    """The files are now the best ones: `tree`, with that fingerprint."""

    ticket: int
    attempt: Try
    tree: str
    fingerprint: str


class OracleUnavailable(Variant):
    """The oracle cannot log in."""

    ticket: int
    detail: str


class Planned(Variant):
    ticket: int
    plan: str


class Inherited(Variant):
    """Work that an earlier run proved, but could not land, stands in for the first turn."""

    ticket: int
    fingerprint: str


class StagePassed(Variant):
    ticket: int
    result: StageResult
    fingerprint: str


class FollowUp(Variant):
    """A stage has more for the agent to do: an audit, or a fix for a git hook or for CI."""

    ticket: int
    result: StageResult
    fingerprint: str


class Altered(Variant):
    """A stage changed files that were already verified."""

    ticket: int
    result: StageResult
    fingerprint: str


class Interrupted(Variant):
    ticket: int
    detail: str
    ending: Ending = Ending.INTERRUPTED
    noticed_late: bool = False  # It happened some time ago, as an Esc that no hook saw.


StageReport = Planned | Inherited | StagePassed | FollowUp | Altered
TurnReport = TurnEnded | Failed | Waited | StepLost | Overflowed | Moved | PermissionAsked
Report = (
    TurnReport | StageReport | BaselineTaken | Judged | Settled | OracleUnavailable | Interrupted
)
UserCommand = UserSpoke | Said | PauseAsked | Cancelled
Event = Started | Resumed | Spent | Denied | TimePassed | Landed | UserCommand | Report

"""What a loop asks its driver to do."""

from enum import StrEnum, auto

from ralph_loop.core.scores import Try
from ralph_loop.core.state import Stage
from ralph_loop.core.variant import Variant


class NoticeKind(StrEnum):
    STARTED = auto()
    RESUMED = auto()
    BASELINE = auto()
    PLANNED = auto()
    ITERATION = auto()
    VERIFYING = auto()
    WAITING = auto()
    SWITCHED = auto()
    PERMISSION = auto()
    ENDED = auto()


class Announce(Variant):
    kind: NoticeKind


class Prompt(Variant):
    """Give the agent a turn."""

    briefing: bool = False  # It has not seen the earlier turns, or no longer remembers them.
    fresh: bool = False  # The turn begins a new conversation.


class TakeBaseline(Variant):
    """Run the checks on the files as they are before the first turn."""


class Verify(Variant):
    verifier: str


class RunStage(Variant):
    """Carry out a backlog task's plan, audit, commit, ci or merge stage."""

    stage: Stage


class Settle(Variant):
    """Keep a turn's change as the best so far, or else restore the best files."""

    attempt: Try


class Inherit(Variant):
    """Report the work that an earlier run left, in place of the first turn."""


class Wait(Variant):
    """Report back when the loop's wait is over."""


class Halt(Variant):
    """Stop the turn in flight."""


Effect = Announce | Prompt | TakeBaseline | Verify | RunStage | Settle | Inherit | Wait | Halt

"""What a loop asks to have done."""

from enum import StrEnum, auto
from typing import NamedTuple


class NoticeKind(StrEnum):
    STARTED = auto()
    RESUMED = auto()
    PLANNED = auto()
    ITERATION = auto()
    VERIFYING = auto()
    WAITING = auto()
    ENDED = auto()


class Announce(NamedTuple):
    news: NoticeKind


class Prompt(NamedTuple):
    """Give the agent a turn."""

    briefing: bool = False  # it has not seen, or no longer remembers, the earlier turns
    fresh: bool = False  # in a new conversation


class Verify(NamedTuple):
    verifier: str


class Wait(NamedTuple):
    """Report back at the loop's `waiting_until`."""


class Halt(NamedTuple):
    """Stop the turn in flight."""


Effect = Announce | Prompt | Verify | Wait | Halt

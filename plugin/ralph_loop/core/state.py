"""What is known about one loop."""

from enum import StrEnum, auto
from typing import NamedTuple

from ralph_loop.core.options import Settings

ORACLE = "oracle"


class Phase(StrEnum):
    """Where the loop is in its iteration. A stopped loop keeps it, and resumes from there."""

    WORKING = auto()
    VERIFYING = auto()
    BETWEEN_TURNS = auto()


class Status(StrEnum):
    RUNNING = auto()
    DONE = auto()
    FAILED = auto()
    LIMIT = auto()
    NEEDS_PERSON = auto()
    PAUSED = auto()
    CANCELLED = auto()


class Ending(StrEnum):
    DONE = auto()
    CANCELLED = auto()
    FAILED = auto()
    INTERRUPTED = auto()
    MAX_ITERATIONS = auto()
    BLOCKED = auto()
    STALLED = auto()
    REJECTED = auto()
    NO_VERDICT = auto()


STATUS_OF = {
    None: Status.RUNNING,
    Ending.DONE: Status.DONE,
    Ending.CANCELLED: Status.CANCELLED,
    Ending.FAILED: Status.FAILED,
    Ending.INTERRUPTED: Status.PAUSED,
    Ending.MAX_ITERATIONS: Status.LIMIT,
    Ending.BLOCKED: Status.NEEDS_PERSON,
    Ending.STALLED: Status.NEEDS_PERSON,
    Ending.REJECTED: Status.NEEDS_PERSON,
    Ending.NO_VERDICT: Status.NEEDS_PERSON,
}


class Verdict(StrEnum):
    PASSED = auto()
    FAILED = auto()
    UNCLEAR = auto()


class Finding(NamedTuple):
    """What one verifier made of a claim."""

    verifier: str
    verdict: Verdict
    detail: str = ""


class Owner(NamedTuple):
    """Who drives the loop."""

    host: str
    conversation: str
    pid: int
    born: float  # tells the process from a later one with the same pid
    details: dict[str, str]  # the host's own, such as the agent and model to carry over


class Note(NamedTuple):
    """Something the user said after the start. It is part of the task from then on."""

    id: str
    text: str


class Rejection(NamedTuple):
    tree: str
    reasons: str


class Loop(NamedTuple):
    """A `tree` is the fingerprint of one state of the work tree."""

    id: str
    project: str
    task: str
    settings: Settings
    verifiers: tuple[str, ...]  # all must pass a claim, in this order
    owner: Owner
    start_tree: str
    started: float = 0

    phase: Phase = Phase.BETWEEN_TURNS
    iteration: int = 0
    ticket: int = 0  # moves with each step, so that the result of an earlier step is dropped
    last_turn: str = ""  # the host's id for the newest reply already dealt with
    ending: Ending | None = None
    ending_detail: str = ""

    notes: tuple[Note, ...] = ()
    replies: tuple[str, ...] = ()  # the ends of the latest few
    misplaced_promise: bool = False

    tree: str = ""
    seen_trees: tuple[str, ...] = ()
    stalled_turns: int = 0
    overflows: int = 0

    findings: tuple[Finding, ...] = ()  # on the latest claim
    asked_twice: bool = False
    last_failure: Finding | None = None
    rejections: int = 0
    rejected: tuple[Rejection, ...] = ()

    @property
    def status(self) -> Status:
        return STATUS_OF[self.ending]

    @property
    def running(self) -> bool:
        return self.ending is None

    @property
    def final(self) -> bool:
        return self.ending in (Ending.DONE, Ending.CANCELLED)

    @property
    def resumable(self) -> bool:
        return not self.running and not self.final

    @property
    def next_iteration(self) -> int:
        """Where a resume takes it up."""
        return self.iteration + (self.phase is Phase.BETWEEN_TURNS)

    @property
    def next_verifier(self) -> str | None:
        passed = {found.verifier for found in self.findings if found.verdict is Verdict.PASSED}
        return next((name for name in self.verifiers if name not in passed), None)

    @property
    def about_to_stall(self) -> bool:
        return 0 < self.stalled_turns == self.settings.stall_limit - 1

"""The small values that loops, events and effects are made of."""

from collections.abc import Callable
from enum import StrEnum, auto
from typing import Any, NamedTuple

from ralph_loop.core.scores import Measured

PROTECT, CHECKS, GUARD, ORACLE = "protect", "checks", "guard", "oracle"
METRIC = "metric"
TESTS = "tests"  # It runs the tests that were found for a loop with no check.
HEADLESS = "headless"
ITERATION = "RALPH_LOOP_ITERATION"

# These verifiers can stop a claim, but their pass is no evidence for it.
SAFEGUARDS = {PROTECT: "protected files", GUARD: "test guard", TESTS: "project's tests"}

KEPT_NAMES = 50
KEPT_TOOL_CALLS, TOOL_CHARS = 40, 200


class Phase(StrEnum):
    """Where the loop is in its iteration. A stopped loop keeps it, and resumes from there."""

    WORKING = auto()
    VERIFYING = auto()
    BETWEEN_TURNS = auto()


class Stage(StrEnum):
    """The stages of a backlog task, in order."""

    PLAN = auto()
    IMPLEMENT = auto()
    VERIFY = auto()
    AUDIT = auto()
    COMMIT = auto()
    REVIEW = auto()
    CI = auto()
    MERGE = auto()


class StageResult(NamedTuple):
    stage: Stage
    detail: str
    is_evidence: bool = False  # The stage tested the work, as CI does where a project has any.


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
    DRIVER_DIED = "deserted"  # This value is documented, in `status --json`.
    MAX_ITERATIONS = auto()
    MAX_TIME = auto()
    MAX_TOKENS = auto()
    MAX_COST = auto()
    BLOCKED = auto()
    STALLED = auto()
    TESTS_CHANGED = auto()  # There is a doubt of any kind, and no oracle to rule on it.
    NOTHING_CHANGED = auto()
    CHECK_TIMEOUT = auto()
    REJECTED = auto()
    NO_VERDICT = auto()
    NOT_COMMITTED = auto()
    CONFLICT = auto()  # The work conflicts with what landed meanwhile.
    HELD = auto()  # The work is proven, but a person must clear the way before it can land.


LIMITS = (Ending.MAX_ITERATIONS, Ending.MAX_TIME, Ending.MAX_TOKENS, Ending.MAX_COST)


class Verdict(StrEnum):
    PASSED = auto()
    FAILED = auto()
    DOUBTFUL = auto()  # The task may have asked for this change, so it takes a ruling.
    UNPROVEN = auto()  # Nothing is wrong, but only the oracle can say that it is done.
    UNCLEAR = auto()
    TIMED_OUT = auto()  # It ran out of time on the original files too, so no turn would help.
    HOPELESS = auto()  # Something that no turn can change keeps it from passing.


class DoubtKind(StrEnum):
    TESTS = auto()
    RUNNER = auto()
    SUPPRESSION = auto()
    SPECIAL_CASE = auto()


class Evidence(NamedTuple):
    """What the checks show, compared with the baseline. Each list holds up to KEPT_NAMES."""

    fixed: tuple[str, ...] = ()  # These tests or checks fail on the start's code, and pass now.
    fixed_count: int = 0
    still_passing: int = 0
    already_failing: tuple[str, ...] = ()
    flaky: tuple[str, ...] = ()
    files_changed: int = 0
    passed_before: bool | None = None  # It is None if there is no baseline.
    doubts: tuple[DoubtKind, ...] = ()
    stopped_by_sandbox: str = ""  # If a check's failure shows that, this explains it.
    stopped_before: bool = False  # Its failure in the baseline showed that too.


class Finding(NamedTuple):
    """One verifier's verdict on a claim, with its reasons."""

    verifier: str
    verdict: Verdict
    detail: str = ""
    files: tuple[str, ...] = ()  # Two doubts about the same files are the same doubt.
    evidence: Evidence | None = None
    measured: Measured | None = None


class FailureKind(StrEnum):
    TRANSIENT = auto()
    USAGE_LIMIT = auto()
    FATAL = auto()
    UNKNOWN = auto()


class Failure(NamedTuple):
    """Why an agent gave no reply."""

    kind: FailureKind
    detail: str
    until: float = 0  # This is when a usage limit resets, if the provider said.


class Usage(NamedTuple):
    """What model calls spent. The kinds add up to `tokens`, unless an agent gave only a total."""

    tokens: int = 0
    cost: float = 0
    estimated: bool = False  # We counted some tokens ourselves, because the agent did not.
    input: int = 0  # These were not read from a cache.
    cached: int = 0
    output: int = 0  # Reasoning is included.
    cache_writes: int = 0  # This is the part of `input` that was written to a cache.
    model: str = ""  # In a sum, this is the latest one.
    cost_estimated: bool = False  # Some of the cost comes from a table of prices.

    def plus(self, more: "Usage") -> "Usage":
        return self._combined(more, lambda a, b: a + b)._replace(
            estimated=self.estimated or more.estimated,
            model=more.model or self.model,
            cost_estimated=self.cost_estimated or more.cost_estimated,
        )

    def beyond(self, counted: "Usage") -> "Usage":
        return self._combined(counted, lambda a, b: max(0, a - b))

    def _combined(self, other: "Usage", combine: Callable[[Any, Any], Any]) -> "Usage":
        names = ("tokens", "cost", "input", "cached", "output", "cache_writes")
        return self._replace(**{n: combine(getattr(self, n), getattr(other, n)) for n in names})


class ToolCalls(NamedTuple):
    """A turn's tool calls in brief."""

    first: tuple[str, ...] = ()
    total: int = 0

    def plus(self, *calls: str) -> "ToolCalls":
        kept = (call[:TOOL_CHARS] for call in calls[: KEPT_TOOL_CALLS - len(self.first)])
        return ToolCalls((*self.first, *kept), self.total + len(calls))

    def joined(self, more: "ToolCalls") -> "ToolCalls":
        return self.plus(*more.first)._replace(total=self.total + more.total)

    def beyond(self, counted: "ToolCalls") -> "ToolCalls":
        return ToolCalls(self.first[len(counted.first) :], self.total - counted.total)


class Now(NamedTuple):
    wall: float
    awake: float  # This clock cannot be set, and stands still while the computer sleeps.

    def after(self, seconds: float) -> "Now":
        return Now(self.wall + seconds, self.awake + seconds)

    def seconds_to(self, moment: "Now") -> float:
        """Goes by the clock that says less: one can be set back, and the other stops in sleep."""
        return max(0, min(moment.wall - self.wall, moment.awake - self.awake))


class Choice(NamedTuple):
    agent: str
    model: str | None = None


class Outage(NamedTuple):
    """An agent cannot be used, until a time or else for good."""

    choice: Choice
    failure: Failure
    until: Now | None

    def left(self, now: Now) -> float:
        return now.seconds_to(self.until) if self.until else float("inf")


class Fallback(NamedTuple):
    """Who stands in for the worker and for the oracle, if anyone does."""

    worker: Choice | None = None
    oracle: Choice | None = None
    outages: tuple[Outage, ...] = ()


class Owner(NamedTuple):
    """The process that drives a loop."""

    host: str
    conversation: str
    pid: int
    born: float  # Its start time tells it from a later process with the same pid.
    details: dict[str, str]  # A host keeps its own facts here, such as the agent and model.


class Note(NamedTuple):
    """Something the user said after the start. It is part of the task from then on."""

    id: str
    text: str
    said: bool = False  # It came from `say`, not from the conversation.


def verifier_title(verifier: str) -> str:
    return SAFEGUARDS.get(verifier, verifier)

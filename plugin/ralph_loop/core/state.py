"""What is known about one loop."""

from enum import StrEnum, auto
from typing import NamedTuple

from ralph_loop.core.settings import Settings

PROTECT, ORACLE = "protect", "oracle"
HEADLESS = "headless"


class Phase(StrEnum):
    """Where the loop is in its iteration. A stopped loop keeps it, and resumes from there."""

    WORKING = auto()
    VERIFYING = auto()
    BETWEEN_TURNS = auto()


class Stage(StrEnum):
    """Of a backlog task, in order. From the audit on, each is one more step in judging a claim."""

    PLAN = auto()
    IMPLEMENT = auto()
    VERIFY = auto()
    AUDIT = auto()
    COMMIT = auto()
    REVIEW = auto()
    CI = auto()
    MERGE = auto()

    @property
    def step(self) -> str:
        """Its name among the verifiers."""
        return ORACLE if self is Stage.REVIEW else f"{self} stage"


_EARLY_STAGES = (Stage.PLAN, Stage.IMPLEMENT, Stage.VERIFY)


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
    DRIVER_DIED = auto()
    MAX_ITERATIONS = auto()
    MAX_TIME = auto()
    MAX_TOKENS = auto()
    MAX_COST = auto()
    BLOCKED = auto()
    STALLED = auto()
    TESTS_CHANGED = auto()
    REJECTED = auto()
    NO_VERDICT = auto()
    NOT_COMMITTED = auto()
    CONFLICT = auto()  # with what landed meanwhile
    HELD = auto()  # the work is proven, and something that only a person can move is in its way


LIMITS = (Ending.MAX_ITERATIONS, Ending.MAX_TIME, Ending.MAX_TOKENS, Ending.MAX_COST)

_STATUSES: dict[Ending | None, Status] = {
    None: Status.RUNNING,
    Ending.DONE: Status.DONE,
    Ending.CANCELLED: Status.CANCELLED,
    Ending.FAILED: Status.FAILED,
    Ending.INTERRUPTED: Status.PAUSED,
    Ending.DRIVER_DIED: Status.PAUSED,
    **dict.fromkeys(LIMITS, Status.LIMIT),
}


class Verdict(StrEnum):
    PASSED = auto()
    FAILED = auto()
    DOUBTFUL = auto()  # it may be what the task asked for, which takes a ruling
    UNPROVEN = auto()  # nothing is wrong, but only the oracle can say that it is done
    UNCLEAR = auto()


class Finding(NamedTuple):
    """What one verifier made of a claim."""

    verifier: str
    verdict: Verdict
    detail: str = ""
    files: tuple[str, ...] = ()  # two doubts about the same files are the same doubt


class FailureKind(StrEnum):
    TRANSIENT = auto()
    USAGE_LIMIT = auto()
    FATAL = auto()
    UNKNOWN = auto()


class Failure(NamedTuple):
    """Why an agent gave no reply."""

    trouble: FailureKind
    detail: str
    until: float = 0  # when a usage limit resets, if it says


class Usage(NamedTuple):
    tokens: int = 0
    cost: float = 0
    estimated: bool = False  # some tokens were counted by us, not reported

    def plus(self, more: "Usage") -> "Usage":
        return Usage(
            self.tokens + more.tokens, self.cost + more.cost, self.estimated or more.estimated
        )

    def beyond(self, counted: "Usage") -> "Usage":
        tokens, cost = max(0, self.tokens - counted.tokens), max(0, self.cost - counted.cost)
        return Usage(tokens, cost, self.estimated)


class Now(NamedTuple):
    wall: float
    awake: float  # stands still while the computer sleeps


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
    said: bool = False  # with `say`, not in the conversation


class Ruling(NamedTuple):
    """The oracle's, on one state of the files."""

    tree: str
    reasons: str


def reflog_tag(loop: str) -> str:
    """Tells a task's own commits from anyone else's."""
    return f"ralph-loop {loop}"


class Loop(NamedTuple):
    """A `tree` is the fingerprint of one state of the work tree."""

    id: str
    project: str
    task: str
    settings: Settings
    verifiers: tuple[str, ...]  # all must pass a claim, in this order
    owner: Owner
    start_tree: str = ""
    has_oracle: bool = True
    interval: float = 0  # if set, the task is not one to finish but is run this often
    started: float = 0

    # In a backlog
    run: str = ""
    task_id: str = ""
    stages: tuple[Stage, ...] = ()
    worktree: str = ""
    environment: dict[str, str] = {}
    guidance: str = ""  # for the agent alone: no part of what is judged
    bookkeeping: tuple[str, ...] = ()  # files whose change is no work on the task
    plan: str = ""
    follow_ups: tuple[str, ...] = ()  # the stage behind each turn that is not counted to the cap

    phase: Phase = Phase.BETWEEN_TURNS
    iteration: int = 0
    iteration_started: float = 0
    ticket: int = 0  # moves with each step, so that the result of an earlier step is dropped
    last_turn: str = ""  # the host's id for the newest reply already dealt with
    pausing: str = ""  # why it is to stop before its next turn
    ending: Ending | None = None
    ending_detail: str = ""

    notes: tuple[Note, ...] = ()
    unheard: bool = False  # the newest of them has not reached the agent yet
    replies: tuple[str, ...] = ()  # the ends of the latest few
    misplaced_promise: bool = False
    context_tokens: int = 0

    tree: str = ""
    seen_trees: tuple[str, ...] = ()
    stalled_turns: int = 0

    overflows: int = 0
    failed_attempts: int = 0
    failed_runs: int = 0
    limit_waits: int = 0
    waiting_until: float = 0
    waiting_for: Failure | None = None

    findings: tuple[Finding, ...] = ()  # on the latest claim
    asked_twice: bool = False
    last_failure: Finding | None = None
    known_doubt: Finding | None = None  # the agent has been told of it
    rejections: int = 0
    rejected: tuple[Ruling, ...] = ()
    approved: Ruling | None = None

    spent: Usage = Usage()
    spent_in_conversation: Usage = Usage()  # for agents that report running totals
    bills: tuple[str, ...] = ()  # the latest few
    seconds: float = 0
    seconds_as_of: float = 0

    @property
    def folder(self) -> str:
        """Where the agent works."""
        return self.worktree or self.project

    @property
    def variables(self) -> dict[str, str]:
        """What its agents and checks find in their environment."""
        found = {"RALPH_LOOP_ID": self.id, "RALPH_LOOP_ITERATION": str(self.iteration)}
        if self.task_id:
            found |= {"RALPH_LOOP_TASK_ID": self.task_id, "GIT_REFLOG_ACTION": reflog_tag(self.id)}
        return found | self.environment

    @property
    def status(self) -> Status:
        return _STATUSES.get(self.ending, Status.NEEDS_PERSON)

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
        return self.iteration + (self.phase is Phase.BETWEEN_TURNS)

    @property
    def cap(self) -> int:
        most = self.settings.max_iterations
        return most and most + len(self.follow_ups)

    @property
    def limit_reached(self) -> Ending | None:
        """The limit, if any, that forbids the next step."""
        settings = self.settings
        reached = (
            0 < self.cap < self.next_iteration,
            0 < settings.max_time <= self.seconds,
            0 < settings.max_tokens <= self.spent.tokens,
            0 < settings.max_cost <= self.spent.cost + 1e-9,
        )
        return next((limit for limit, hit in zip(LIMITS, reached, strict=True) if hit), None)

    @property
    def verdicts(self) -> set[Verdict]:
        return {finding.verdict for finding in self.findings}

    @property
    def sent_back(self) -> Finding | None:
        """Why the latest reply's claim failed, if it made one that did."""
        return self.last_failure if self.last_failure in self.findings[-1:] else None

    @property
    def next_verifier(self) -> str | None:
        heard = {finding.verifier for finding in self.findings}
        referred = self.verdicts & {Verdict.DOUBTFUL, Verdict.UNPROVEN}
        needed = (*self.verifiers, ORACLE) if referred else self.verifiers
        later = [stage.step for stage in self.stages if stage not in _EARLY_STAGES]
        steps = [*(name for name in needed if name not in later), *later]
        return next((name for name in steps if name not in heard), None)

    @property
    def stage(self) -> Stage | None:
        if not self.stages:
            return None
        if self.phase is Phase.VERIFYING:
            step = self.next_verifier
            stage = next((stage for stage in self.stages if stage.step == step), Stage.VERIFY)
            return stage if step else self.stages[-1]
        if Stage.PLAN in self.stages and not (self.plan or self.replies):
            return Stage.PLAN
        asked_by = self.sent_back.verifier if self.sent_back else ""
        return next((stage for stage in self.stages if stage.step == asked_by), Stage.IMPLEMENT)

    @property
    def about_to_stall(self) -> bool:
        return 0 < self.stalled_turns == self.settings.stall_limit - 1

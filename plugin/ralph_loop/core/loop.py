"""The state of one loop, with a part for each concern.

These values are stored. A new field needs a default; any other change needs a migration.
"""

from typing import NamedTuple

from ralph_loop.core import state
from ralph_loop.core.scores import Scores
from ralph_loop.core.settings import Settings
from ralph_loop.core.spending import Spending
from ralph_loop.core.state import (
    CHECKS,
    ORACLE,
    Ending,
    Finding,
    Now,
    Phase,
    Stage,
    Status,
    Verdict,
)

OPEN_VERDICTS = {Verdict.DOUBTFUL, Verdict.UNPROVEN}
_STAGES_BEFORE_AUDIT = (Stage.PLAN, Stage.IMPLEMENT, Stage.VERIFY)
_STATUSES: dict[Ending | None, Status] = {
    None: Status.RUNNING,
    Ending.DONE: Status.DONE,
    Ending.CANCELLED: Status.CANCELLED,
    Ending.FAILED: Status.FAILED,
    Ending.INTERRUPTED: Status.PAUSED,
    Ending.DRIVER_DIED: Status.PAUSED,
    **dict.fromkeys(state.LIMITS, Status.LIMIT),
}


class Dialogue(NamedTuple):
    """What the user and the agent have said."""

    last_turn: str = ""  # This is the host's id for the newest reply that has been read.
    notes: tuple[state.Note, ...] = ()
    unheard: bool = False  # The newest note has not reached the agent yet.
    replies: tuple[str, ...] = ()  # Only the ends of the latest few are kept.
    misplaced_promise: bool = False
    context_tokens: int = 0
    prompts: int = 0
    with_keyword: str = ""  # If a keyword started the loop, this is the prompt that held it.


class Progress(NamedTuple):
    """The states that the files have been in, each named by its fingerprint."""

    start: str = ""
    current: str = ""
    seen: tuple[str, ...] = ()
    stalled_turns: int = 0


class Retries(NamedTuple):
    """Counts of failures in a row."""

    overflows: int = 0
    failed_attempts: int = 0
    failed_runs: int = 0
    limit_waits: int = 0


class Waiting(NamedTuple):
    until: Now
    failure: state.Failure | None = None

    def left(self, now: Now) -> float:
        return now.seconds_to(self.until)


class Ruling(NamedTuple):
    """The oracle's reasons for its verdict on one state of the files."""

    fingerprint: str
    reasons: str


class Verification(NamedTuple):
    """How far the latest claim has come, and the results of earlier claims."""

    findings: tuple[Finding, ...] = ()
    stages_passed: tuple[state.StageResult, ...] = ()
    asked_again: tuple[str, ...] = ()  # These verifiers have had their second try on this claim.
    redone_for: tuple[Stage, ...] = ()  # These stages changed files, and so made it start over.
    last_failure: Finding | None = None
    last_failed_on: str = ""  # This is the fingerprint of the files that `last_failure` is about.
    known_doubt: Finding | None = None  # The agent has been told of it.
    rejections: int = 0
    rejected: tuple[Ruling, ...] = ()
    approved: Ruling | None = None

    @property
    def verdicts(self) -> set[Verdict]:
        return {finding.verdict for finding in self.findings}

    @property
    def sent_back(self) -> Finding | None:
        """The finding that failed the latest reply's claim, if there is one."""
        return self.last_failure if self.last_failure in self.findings[-1:] else None

    @property
    def evidence(self) -> state.Evidence | None:
        """What the checks showed on the latest claim that they judged."""
        findings = filter(None, [*reversed(self.findings), self.last_failure])
        return next((each.evidence for each in findings if each.evidence), None)

    def with_finding(self, finding: Finding) -> "Verification":
        return self._replace(findings=(*self.findings, finding))

    def restarted(self) -> "Verification":
        """Takes the same claim back to its first verifier."""
        return self._replace(findings=(), stages_passed=())

    def for_new_claim(self) -> "Verification":
        return self.restarted()._replace(asked_again=(), redone_for=())


class BacklogTask(NamedTuple):
    """What a loop knows as a task of a backlog. For any other loop it is empty."""

    run: str = ""
    id: str = ""
    stages: tuple[Stage, ...] = ()
    worktree: str = ""
    environment: dict[str, str] = {}
    guidance: str = ""  # Only the agent sees this. It is no part of what is judged.
    bookkeeping: tuple[str, ...] = ()  # A change to these files is no work on the task.
    inherits: bool = False  # An earlier run has done the work already.
    plan: str = ""
    follow_up: state.StageResult | None = None  # A stage has asked the agent for this.
    extra_turns: tuple[Stage, ...] = ()  # Each of these stages added one turn to the cap.


class Reopening(NamedTuple):
    """The finished loop whose work the user has objected to."""

    loop: str
    files: tuple[str, ...] = ()  # These are the first of those that it changed.


class Loop(NamedTuple):
    id: str
    project: str
    task: str
    settings: Settings
    verifiers: tuple[str, ...]  # All of them must pass a claim, in this order.
    owner: state.Owner
    phase: Phase
    iteration: int
    ticket: int  # It grows with each step, so that the result of an earlier step is dropped.
    has_oracle: bool = True
    interval: float = 0  # If set, the task is never finished but is run this often.
    started: float = 0
    iteration_started: float = 0
    pausing: str = ""  # If set, the loop stops before its next turn, for this reason.
    ending: Ending | None = None
    ending_detail: str = ""
    waiting: Waiting | None = None
    dialogue: Dialogue = Dialogue()
    progress: Progress = Progress()
    retries: Retries = Retries()
    verification: Verification = Verification()
    spent: Spending = Spending()
    backlog: BacklogTask = BacklogTask()
    oracle_problem: str = ""  # This is why it goes on without its oracle.
    subfolder: str = ""  # The agent works in this folder of the project.
    check_subfolder: str = ""
    baseline: str | None = None  # This says what failed before the first turn, once that is known.
    asking: str = ""  # A host's dialog waits for the user to allow this tool call.
    denied: tuple[str, ...] = ()  # These are the first tool calls that were refused.
    fallback: state.Fallback = state.Fallback()
    scores: Scores = Scores()
    reopened: Reopening | None = None

    @property
    def root(self) -> str:
        """The top of the files that it works on: the project, or a task's worktree."""
        return self.backlog.worktree or self.project

    @property
    def needs_baseline(self) -> bool:
        """Whether to take it before the first turn. In a host that would hold up the prompt."""
        measures = CHECKS in self.verifiers or state.METRIC in self.verifiers
        headless = self.owner.host == state.HEADLESS
        return measures and headless and self.baseline is None and not self.dialogue.prompts

    @property
    def variables(self) -> dict[str, str]:
        """The environment variables that its agents and checks get."""
        found = {"RALPH_LOOP_ID": self.id, state.ITERATION: str(self.iteration)}
        if task_id := self.backlog.id:
            found["RALPH_LOOP_TASK_ID"] = task_id
        return found | self.backlog.environment

    @property
    def status(self) -> Status:
        return _STATUSES.get(self.ending, Status.NEEDS_PERSON)

    @property
    def running(self) -> bool:
        return self.ending is None

    @property
    def waiting_for(self) -> str | None:
        if self.asking:
            return "permission"
        if not (failure := self.waiting and self.waiting.failure):
            return None
        return "usage_limit" if failure.kind is state.FailureKind.USAGE_LIMIT else "retry"

    @property
    def final(self) -> bool:
        return self.ending in (Ending.DONE, Ending.CANCELLED)

    @property
    def resumable(self) -> bool:
        return not self.running and not self.final

    @property
    def cap(self) -> int:
        most = self.settings.max_iterations
        return most and most + len(self.backlog.extra_turns)

    @property
    def limit_reached(self) -> Ending | None:
        """The limit, if any, that forbids the next step."""
        settings, spent = self.settings, self.spent
        next_iteration = self.iteration + 1 if self.phase is Phase.BETWEEN_TURNS else self.iteration
        reached = (
            0 < self.cap < next_iteration,
            0 < settings.max_time <= spent.seconds,
            0 < settings.max_tokens <= spent.usage.tokens,
            settings.max_cost and (settings.max_cost <= spent.total.cost + 1e-9 or spent.uncounted),
        )
        return next((limit for limit, hit in zip(state.LIMITS, reached, strict=True) if hit), None)

    @property
    def may_be_talk(self) -> bool:
        """Whether the agent may still say that the prompt was only talk about the keyword."""
        return bool(self.dialogue.with_keyword) and self.iteration == 1

    @property
    def about_to_stall(self) -> bool:
        return 0 < self.progress.stalled_turns == self.settings.stall_limit - 1

    @property
    def next_verifier(self) -> str | None:
        """The verifier to ask next. None means that a stage is next, or that all is done."""
        needed = list(self.verifiers)
        if (
            self.has_oracle
            and self.verification.verdicts & OPEN_VERDICTS
            and not self.settings.metric
        ):
            needed.append(ORACLE)
        if Stage.REVIEW in self.backlog.stages:  # The oracle waits for its own stage.
            needed = [name for name in needed if name != ORACLE]
            if self.next_stage is Stage.REVIEW:
                needed.append(ORACLE)
        answered = {finding.verifier for finding in self.verification.findings}
        return next((name for name in needed if name not in answered), None)

    @property
    def next_stage(self) -> Stage | None:
        """The first of the stages after verify that the latest claim has not passed."""
        passed = {*_STAGES_BEFORE_AUDIT, *(each.stage for each in self.verification.stages_passed)}
        if any(finding.verifier == ORACLE for finding in self.verification.findings):
            passed.add(Stage.REVIEW)
        return next((stage for stage in self.backlog.stages if stage not in passed), None)

    @property
    def stage(self) -> Stage | None:
        """The stage that a backlog task is in."""
        task, verification = self.backlog, self.verification
        if not task.stages:
            return None
        if self.phase is Phase.VERIFYING:
            if self.next_verifier is None:
                return self.next_stage or task.stages[-1]
            reviewing = self.next_verifier == ORACLE and Stage.REVIEW in task.stages
            return Stage.REVIEW if reviewing else Stage.VERIFY
        if Stage.PLAN in task.stages and not (task.plan or self.dialogue.replies):
            return Stage.PLAN
        if task.follow_up:
            return task.follow_up.stage
        rejected = verification.sent_back and verification.sent_back.verifier == ORACLE
        return Stage.REVIEW if rejected and Stage.REVIEW in task.stages else Stage.IMPLEMENT

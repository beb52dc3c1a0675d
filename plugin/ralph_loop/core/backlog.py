"""A backlog as data: which task is next, and what a task's ending means for the run."""

from collections.abc import Collection, Mapping, Sequence
from enum import StrEnum, auto
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from ralph_loop.core.errors import Refusal
from ralph_loop.core.loop import Loop
from ralph_loop.core.named_files import NamedFiles
from ralph_loop.core.settings import Settings
from ralph_loop.core.state import Ending, Stage, Usage

ATTEMPTS = 2
DEFAULT_STAGES = (Stage.IMPLEMENT, Stage.VERIFY, Stage.COMMIT, Stage.MERGE)


class TaskStatus(StrEnum):
    OPEN = auto()
    DONE = auto()
    BLOCKED = auto()
    SKIPPED = auto()


class Task(NamedTuple):
    id: str
    key: str  # Unlike an id by position, this stays the same when other tasks come and go.
    title: str
    status: TaskStatus
    marks: dict[str, str]  # This is the status exactly as the file writes it.
    description: str = ""
    criteria: tuple[str, ...] = ()
    priority: float = float("inf")  # The lowest comes first.
    depends_on: tuple[str, ...] = ()


class RunOptions(NamedTuple):
    """The options of a whole backlog run, as opposed to those of each task's loop."""

    only: str | None = None
    max_turns: int = 0
    parallel: int = 0  # This many worktrees are used. With none, tasks run in the user's checkout.
    setup: str = ""
    stages: tuple[Stage, ...] = DEFAULT_STAGES
    labels: tuple[str, ...] = ()
    subfolder: str = ""  # The run was started in this folder of the project.
    setup_subfolder: str = ""

    @property
    def pull_requests(self) -> bool:
        return Stage.CI in self.stages


class Outcome(StrEnum):
    """How one attempt at a task ended."""

    DONE = auto()
    PROPOSED = auto()  # Its pull request is left open, as the user asked.
    HELD = auto()
    FAILED = auto()
    CONFLICT = auto()
    BLOCKED = auto()
    VANISHED = auto()


class RunSpending(NamedTuple):
    turns: int = 0
    seconds: float = 0
    usage: Usage = Usage()
    cost_is_partial: bool = False

    @property
    def whole_cost(self) -> float:
        return 0 if self.cost_is_partial else self.usage.cost

    def plus(self, more: "RunSpending") -> "RunSpending":
        usage, partial = self.usage.plus(more.usage), self.cost_is_partial or more.cost_is_partial
        return RunSpending(self.turns + more.turns, self.seconds + more.seconds, usage, partial)


def stages_for(added: Collection[Stage], pull_requests: bool, merge: bool) -> tuple[Stage, ...]:
    """Returns the default stages plus `added`. Only reviewed work is merged on GitHub."""
    chosen = {*DEFAULT_STAGES, *added} - {Stage.CI}
    if pull_requests:
        chosen = chosen | {Stage.CI, Stage.REVIEW} if merge else chosen - {Stage.MERGE} | {Stage.CI}
    return tuple(stage for stage in Stage if stage in chosen)


def run_limit_reached(spending: RunSpending, settings: Settings, max_turns: int) -> str | None:
    """Returns the option, if any, whose limit on the whole run forbids another turn."""
    limits = [
        ("--max-turns", max_turns, spending.turns),
        ("--max-time", settings.max_time, spending.seconds),
        ("--max-tokens", settings.max_tokens, spending.usage.tokens),
        ("--max-cost", settings.max_cost, spending.usage.cost + 1e-9),
    ]
    return next((option for option, limit, used in limits if 0 < limit <= used), None)


_OUTCOMES = {
    Ending.DONE: Outcome.DONE,
    Ending.BLOCKED: Outcome.BLOCKED,
    Ending.CONFLICT: Outcome.CONFLICT,
    Ending.HELD: Outcome.HELD,
    Ending.MAX_ITERATIONS: Outcome.FAILED,
    Ending.STALLED: Outcome.FAILED,
    Ending.REJECTED: Outcome.FAILED,
    Ending.TESTS_CHANGED: Outcome.FAILED,
    Ending.NOTHING_CHANGED: Outcome.FAILED,
    Ending.NOT_COMMITTED: Outcome.FAILED,
}
_NEVER_RETRIED = {Outcome.DONE, Outcome.PROPOSED, Outcome.HELD}
_RANKS = {Outcome.CONFLICT: 0, Outcome.FAILED: 1, None: 2, Outcome.BLOCKED: 3}


def outcome_of(loop: Loop) -> Outcome | None:
    """Returns None if the loop stopped for a reason outside the task, which stops the whole run."""
    if loop.ending is Ending.DONE and Stage.MERGE not in loop.backlog.stages:
        return Outcome.PROPOSED
    return _OUTCOMES.get(loop.ending) if loop.ending else None


def with_key(tasks: Sequence[Task], key: str) -> Task | None:
    return next((task for task in tasks if task.key == key), None)


def next_task(
    tasks: Sequence[Task],
    tried: Mapping[str, Sequence[Outcome]],
    only: str | None = None,
    running: Collection[Task] = (),
) -> Task | None:
    """Picks by dependency, priority and file order. A retry comes first, a blocked task last.

    A task that is redone after a conflict runs alone, so that it cannot conflict again.
    """
    done = {task.id for task in tasks if task.status is TaskStatus.DONE}
    busy = {task.key for task in running}

    def ready(task: Task) -> bool:
        earlier = tried.get(task.key, ())
        if any(each in _NEVER_RETRIED or earlier.count(each) >= ATTEMPTS for each in earlier):
            return False
        if Outcome.CONFLICT in earlier[:-1]:  # It has had its one retry.
            return False
        selected = task.status is TaskStatus.OPEN and only in (None, task.key)
        return selected and task.key not in busy and done.issuperset(task.depends_on)

    def last(task: Task) -> Outcome | None:
        return next(reversed(tried.get(task.key, ())), None)

    queue = sorted(
        filter(ready, tasks), key=lambda task: (_RANKS.get(last(task), 2), task.priority)
    )
    if Outcome.CONFLICT in map(last, [*running, *queue[:1]]):
        return None if running else queue[0]
    if any(task.depends_on for task in tasks):
        return next(iter(queue), None)
    return first_without_shared_files(queue, running)


def first_without_shared_files(queue: Sequence[Task], running: Collection[Task]) -> Task | None:
    """Returns the first task that names no file which a running or an earlier task names."""
    taken = NamedFiles()
    for task in running:
        taken.add(_text(task))
    return next((task for task in queue if not taken.add(_text(task))), None)


def _text(task: Task) -> str:
    return "\n".join([task.title, task.description, *task.criteria])


def check(tasks: Sequence[Task]) -> None:
    """Refuses a backlog that could never be finished."""
    ids: set[str] = set()
    for task in tasks:
        if task.id in ids:
            raise Refusal(f"two tasks have the id {task.id}. Give each its own.")
        ids.add(task.id)
    waiting = {task.id: task.depends_on for task in tasks if task.status is TaskStatus.OPEN}
    for id, needs in waiting.items():
        for unknown in (need for need in needs if need not in ids):
            raise Refusal(f"{id} depends on {unknown}, which is no task's id. Fix or remove that.")
    try:
        TopologicalSorter(waiting).prepare()
    except CycleError as error:
        cycle = " needs ".join(reversed(error.args[1][-20:]))
        raise Refusal(f"the dependencies form a cycle: {cycle}. Break it.") from None

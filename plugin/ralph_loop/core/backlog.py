"""A backlog as data: which task is next, and what a task's ending means for the run."""

from collections.abc import Mapping, Sequence
from enum import StrEnum, auto
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from ralph_loop.core.errors import Refusal
from ralph_loop.core.options import Settings
from ralph_loop.core.state import Ending, Loop, Status, Usage

ATTEMPTS = 2
REPAIR_TURNS = 3


class TaskStatus(StrEnum):
    OPEN = auto()
    DONE = auto()
    BLOCKED = auto()
    SKIPPED = auto()


class Task(NamedTuple):
    id: str
    key: str  # stays the same when other tasks come and go, which an id by position does not
    title: str
    status: TaskStatus
    marks: dict[str, str]  # the status exactly as the file writes it
    description: str = ""
    criteria: tuple[str, ...] = ()
    priority: float = float("inf")  # lowest first
    depends_on: tuple[str, ...] = ()


class Outcome(StrEnum):
    """Of one attempt at a task."""

    DONE = auto()
    FAILED = auto()
    BLOCKED = auto()
    VANISHED = auto()


class Spending(NamedTuple):
    turns: int = 0
    seconds: float = 0
    usage: Usage = Usage()

    def plus(self, after: Loop, before: Loop | None) -> "Spending":
        turns = after.next_iteration - (before.next_iteration if before else 1)
        turns += after.status is Status.DONE  # its last iteration never got to the next
        seconds = after.seconds - (before.seconds if before else 0)
        usage = after.spent.beyond(before.spent if before else Usage())
        return Spending(self.turns + turns, self.seconds + seconds, self.usage.plus(usage))


def run_limit_reached(spending: Spending, settings: Settings, max_turns: int) -> str | None:
    """The option, if any, whose limit on the whole run forbids another turn."""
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
    **dict.fromkeys(
        [Ending.MAX_ITERATIONS, Ending.STALLED, Ending.REJECTED, Ending.TESTS_CHANGED],
        Outcome.FAILED,
    ),
}


def outcome_of(ending: Ending | None) -> Outcome | None:
    """None if the trouble is not the task's, so that the whole run stops."""
    return _OUTCOMES.get(ending) if ending else None


def next_task(
    tasks: Sequence[Task], tried: Mapping[str, Sequence[Outcome]], only: str | None = None
) -> Task | None:
    """By dependency, priority and file order. A retry comes at once; a blocked task, last."""
    done = {task.id for task in tasks if task.status is TaskStatus.DONE}

    def ready(task: Task) -> bool:
        earlier = tried.get(task.key, ())
        spent = any(earlier.count(outcome) >= ATTEMPTS for outcome in Outcome)
        wanted = task.status is TaskStatus.OPEN and only in (None, task.key)
        return wanted and not spent and done.issuperset(task.depends_on)

    def order(task: Task) -> tuple[int, float]:
        last = next(reversed(tried.get(task.key, ())), None)
        return {Outcome.FAILED: 0, Outcome.BLOCKED: 2, None: 1}.get(last, 1), task.priority

    return min(filter(ready, tasks), key=order, default=None)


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
            raise Refusal(f"{id} depends on {unknown}, which is no task's id. Mend or remove that.")
    try:
        TopologicalSorter(waiting).prepare()
    except CycleError as error:
        cycle = " needs ".join(reversed(error.args[1][-20:]))
        raise Refusal(f"the dependencies form a cycle: {cycle}. Break it.") from None

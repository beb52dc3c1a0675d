"""Starts and drives the loops of a run, within the limits that cover all of it."""

from collections.abc import Callable

from ralph_loop import launch, notices, owners, prompts
from ralph_loop.backlog.journal import Attempt
from ralph_loop.backlog.workspace import Workspace
from ralph_loop.core.backlog import Spending, Task, outcome_of, run_limit_reached
from ralph_loop.core.events import Event, Interrupted
from ralph_loop.core.options import Settings
from ralph_loop.core.state import Loop, Status, Usage
from ralph_loop.headless import driver
from ralph_loop.headless.screen import Screen
from ralph_loop.headless.signals import Signalled
from ralph_loop.records import store
from ralph_loop.verify.work import Work


class Stop(Exception):
    """The whole run ends here. An unfinished task is taken up by the next."""

    def __init__(self, status: Status, why: str) -> None:
        super().__init__(why)
        self.status = status


class TaskLoops:
    def __init__(
        self, terms: launch.Terms, workspace: Workspace, screen: Screen, max_turns: int
    ) -> None:
        self.terms, self.workspace, self.screen, self.max_turns = (
            terms,
            workspace,
            screen,
            max_turns,
        )
        self.spending = Spending()
        self.by_task: dict[str, Spending] = {}

    def check_limits(self) -> None:
        if stop := self.reason_to_stop():
            raise stop

    def reason_to_stop(self, turns_in_hand: int = 0) -> Stop | None:
        spending = self.spending._replace(turns=self.spending.turns + turns_in_hand)
        if option := run_limit_reached(spending, self.terms.settings, self.max_turns):
            return Stop(Status.LIMIT, f"The run reached its {option}.")
        if self.workspace.take_stop_request():
            return Stop(Status.PAUSED, "Stopped by .ralph/.stop.")
        return None

    def start(
        self, task: Task, note: str, recorded: Callable[[str], None], repairs: int = 0
    ) -> Loop:
        """A loop on `task`, or one of `repairs` turns to get its commit accepted."""
        self.check_limits()
        terms = self.terms._replace(settings=self._within_run(self.terms.settings, None))
        if repairs:
            terms = terms._replace(settings=terms.settings._replace(max_iterations=repairs))
        else:
            terms = terms._replace(verifiers=launch.in_order([*terms.verifiers, Work.name]))
        launched = launch.begin(
            terms._replace(warnings=[]),
            _wording(task),
            driver.seat(),
            task_id=task.id,
            guidance="\n\n".join(filter(None, [self.workspace.guidance(), note])),
            bookkeeping=self.workspace.bookkeeping,
        )
        recorded(launched.record.id)
        return self._drive(task, launched, None)

    def take_up(self, attempt: Attempt, typed: dict[str, object]) -> Loop:
        """The attempt's latest loop, driven on if it was cut short."""
        record = store.of_id(self.terms.project, attempt.loops[-1])
        loop = owners.settled(record)
        if loop.final or outcome_of(loop.ending):
            return loop
        self.check_limits()
        if len(attempt.loops) > 1:  # a repair keeps its own few turns
            typed = {name: typed[name] for name in typed if name != "max_iterations"}
        launched = launch.resume(
            record,
            typed,
            driver.seat(loop, typed),
            lambda settings: self._within_run(settings, loop),
        )
        return self._drive(attempt.task, launched, loop)

    def _within_run(self, settings: Settings, loop: Loop | None) -> Settings:
        """A loop may spend what the run has left."""
        run, used = self.terms.settings, self.spending
        seconds, own = (loop.seconds, loop.spent) if loop else (0, Usage())
        return settings._replace(
            max_time=run.max_time and run.max_time - used.seconds + seconds,
            max_tokens=run.max_tokens and run.max_tokens - used.usage.tokens + own.tokens,
            max_cost=run.max_cost and run.max_cost - used.usage.cost + own.cost,
            json=run.json,
        )

    def _drive(self, task: Task, launched: launch.Launch, before: Loop | None) -> Loop:
        headless = _Driver(launched, self, before)
        loop = headless.drive()
        self.spending = self.spending.plus(loop, before)
        self.by_task[task.key] = self.by_task.get(task.key, Spending()).plus(loop, before)
        if headless.signal:
            raise Signalled(headless.signal)
        if headless.stop:
            raise headless.stop
        return loop


class _Driver(driver.Headless):
    def __init__(self, launched: launch.Launch, run: TaskLoops, before: Loop | None) -> None:
        super().__init__(launched, run.screen)
        self.run = run
        self.stop: Stop | None = None
        self._first_turn = before.next_iteration if before else 1

    def phrases(self, loop: Loop) -> notices.Phrases:
        return notices.Phrases(resume="", cancel="ralph-loop cancel")

    def send(self, loop: Loop, text: str, fresh: bool) -> Event | None:
        self.run.workspace.journal.beat()
        self.stop = self.run.reason_to_stop(turns_in_hand=loop.iteration - self._first_turn)
        if self.stop:
            return Interrupted(loop.ticket, str(self.stop))
        return super().send(loop, text, fresh)

    def wanted(self, loop: Loop, activity: str = "") -> bool:
        self.run.workspace.journal.beat()
        return super().wanted(loop, activity)


def _wording(task: Task) -> str:
    criteria = "\n".join(f"- {criterion}" for criterion in task.criteria)
    parts = [f"{task.id}: {task.title}", task.description]
    return "\n\n".join(
        filter(None, [*parts, criteria and prompts.render("criteria", list=criteria)])
    )

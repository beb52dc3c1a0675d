"""Drives the loop of one backlog task: its turns within the run's limits, and its stages."""

import threading
from collections.abc import Callable

from ralph_loop import prompts
from ralph_loop.agents.failures import AgentFailed
from ralph_loop.backlog.active_attempt import ActiveAttempt
from ralph_loop.backlog.checkout import Checkout
from ralph_loop.backlog.delivery import Delivery, land
from ralph_loop.backlog.errors import CannotLand, FilesAltered, NeedsTurn, StopRun
from ralph_loop.core import events
from ralph_loop.core.backlog import RunSpending
from ralph_loop.core.effects import NoticeKind
from ralph_loop.core.events import Altered, Event, FollowUp, Interrupted, StagePassed
from ralph_loop.core.loop import Loop
from ralph_loop.core.state import Phase, Stage, StageResult, Status
from ralph_loop.core.text import printable
from ralph_loop.prompts import tokens
from ralph_loop.runtime import calls, costs, headless, notices
from ralph_loop.runtime.launch import Launch

PLAN_TOKENS = 3000


class TaskDriver(headless.Headless):
    def __init__(
        self, launched: Launch, attempt: ActiveAttempt, checkout: Checkout, delivery: Delivery
    ) -> None:
        super().__init__(launched, attempt.run.display)
        self.attempt, self.checkout, self.delivery = attempt, checkout, delivery
        self.control, self.engine.run_stage = attempt.run.control, self._run_stage
        self._counted = launched.step[0].spent.total  # What it spent earlier is not this run's.
        self._counting = threading.Lock()
        self._allowed_iteration = 0

    def drive(self) -> Loop:
        try:
            return super().drive()
        finally:
            self._count(loop := costs.priced(self.record.load()))
            partial = RunSpending(cost_is_partial=loop.spent.lacks_a_cost)
            self.control.count(self.attempt.task.key, partial)

    def hints(self, loop: Loop) -> notices.CommandHints:
        return notices.CommandHints(resume="", cancel="ralph-loop cancel")

    def announce(self, kind: NoticeKind, notice: notices.Notice, loop: Loop) -> None:
        """Shortens notices: all tasks share their settings, and the run says what to do next."""
        self.control.outages.update({each.choice: each for each in loop.fallback.outages})
        if kind in (NoticeKind.STARTED, NoticeKind.RESUMED) and not self.control.first_to_start():
            notice = notice._replace(text=printable(notices.subject(loop)))
        elif kind is NoticeKind.ENDED and loop.status is Status.NEEDS_PERSON:
            notice = notice._replace(title=f"Loop {loop.id} ended")
        super().announce(kind, notice, loop)

    def send(self, loop: Loop, text: str, fresh: bool) -> Event | None:
        return self._refuse_turn(loop) or super().send(loop, text, fresh)

    def run_slow(self, loop: Loop, work: Callable[[], Event]) -> Event:
        if loop.phase is Phase.VERIFYING:
            self.checkout.search_packages(loop)
        return super().run_slow(loop, lambda: self._after_trial(loop, work()))

    def _after_trial(self, loop: Loop, event: Event) -> Event:
        run = self.attempt.run
        if not (isinstance(event, events.BaselineTaken) and loop.backlog.worktree):
            return event
        if self.attempt.state.worktree.inherited:  # It has no baseline yet.
            return event
        if problem := run.trial.problem(loop, run.config.settings, self.attempt.repository):
            self.control.end(StopRun(Status.FAILED, problem))
            return events.Cancelled("The checks do not work in its worktree.")
        return event

    def poll(self) -> Loop:
        loop = super().poll()
        self._count(loop)
        event = self.control.event_for(loop) if loop.running else None
        return self.record.apply(event)[0] if event else loop

    def _refuse_turn(self, loop: Loop) -> Event | None:
        """Counts the turn towards the run's limits, or returns the event that stops the loop."""
        self._count(loop)
        try:
            self.attempt.run.look_at_target()
            if self._allowed_iteration != loop.iteration:
                self.control.take_turn(self.attempt.task.key)
                self._allowed_iteration = loop.iteration
        except StopRun as stop:
            if self.control.at_once:
                return self.control.event_for(loop)
            return Interrupted(loop.ticket, str(stop))
        return None

    def _count(self, loop: Loop) -> None:
        with self._counting:
            total, counted = loop.spent.total, self._counted
            # A reported cost may be lower than the estimate that it replaces.
            more = total.beyond(counted)._replace(cost=total.cost - counted.cost)
            if total != counted and total.tokens >= counted.tokens:
                self.control.count(self.attempt.task.key, RunSpending(usage=more))
                self._counted = total

    def _run_stage(self, loop: Loop, stage: Stage) -> Event:
        kind: type[StagePassed | FollowUp | Altered]
        try:
            if stage is Stage.PLAN:
                return self._refuse_turn(loop) or self._plan(loop)
            if stage is Stage.MERGE:
                return events.Landed(land(self.attempt, self.delivery, loop))
            kind, result = StagePassed, self._result_of(loop, stage)
        except NeedsTurn as request:
            kind, result = FollowUp, StageResult(stage, str(request))
        except FilesAltered as error:
            kind, result = Altered, StageResult(stage, str(error))
        except CannotLand as error:
            return Interrupted(loop.ticket, str(error), error.ending)
        except StopRun as stop:
            self.control.end(stop)
            return Interrupted(loop.ticket, str(stop))
        history, fingerprint = self.engine.history_of(loop), loop.progress.current
        if stage in (Stage.COMMIT, Stage.MERGE):
            fingerprint = history.fingerprint(
                history.checkpoints.latest() if kind is StagePassed else ""
            )
        return kind(loop.ticket, result, fingerprint)

    def _result_of(self, loop: Loop, stage: Stage) -> StageResult:
        if stage is Stage.CI:
            return self.delivery.run_ci(loop)
        if stage is Stage.COMMIT:
            return StageResult(stage, self.checkout.commit(loop, self.engine.history_of(loop)))
        audits, done = self.attempt.run.audits, loop.backlog.extra_turns.count(Stage.AUDIT)
        if done < len(audits):
            raise NeedsTurn(audits[done])
        return StageResult(stage, f"{done} audit(s) were carried out.")

    def _plan(self, loop: Loop) -> Event:
        try:
            plan = calls.ask_planner(loop, prompts.render("plan", task=prompts.task_of(loop)))
        except AgentFailed as error:
            return events.Failed(loop.ticket, error.failure, loop.dialogue.last_turn)
        plan = tokens.excerpt(plan.strip(), PLAN_TOKENS)
        return events.Planned(loop.ticket, plan or "(No plan.)")

"""Takes one attempt through its loop, and the loop through its stages."""

from collections.abc import Callable

from ralph_loop import prompts
from ralph_loop.agents.failures import AgentFailed
from ralph_loop.backlog.control import Stop
from ralph_loop.backlog.results import VANISHED
from ralph_loop.backlog.sites import CannotLand, Site, Wanted, wording
from ralph_loop.core.backlog import Outcome, Spending, outcome_of
from ralph_loop.core.effects import NoticeKind
from ralph_loop.core.events import (
    Cancelled,
    Event,
    Failed,
    FollowUp,
    Inherited,
    Interrupted,
    Judged,
    Landed,
    Planned,
)
from ralph_loop.core.state import Loop, Stage, Status, Usage
from ralph_loop.core.text import printable
from ralph_loop.prompts import tokens
from ralph_loop.runtime import calls as calls
from ralph_loop.runtime import engine, headless, launch, liveness, notices
from ralph_loop.store.journal import Attempt
from ralph_loop.system import supervisor
from ralph_loop.verify.work import Work

PLAN_TOKENS = 3000


def make(site: Site, earlier: Attempt | None) -> Attempt:
    """A new attempt. `earlier` is this run's last one at the same task."""
    try:
        site.prepare(earlier)
        if site.attempt.outcome:
            return _close(site)
        site.shared.control.check()
        launched = _launch(site, earlier)
    except Exception:
        if site.is_recorded() and not site.attempt.outcome:
            drop(site)
        raise
    return _conclude(site, _Driver(launched, site, Usage()).drive())


def take_up(site: Site, typed: dict[str, object]) -> Attempt:
    """Finishes the attempt that an earlier run left."""
    if not site.attempt.loop:
        return _close(site)
    supervisor.sweep(site.attempt.loop)
    record, control = site.record(), site.shared.control
    site.recover(loop := liveness.settled(record))
    if site.attempt.outcome is Outcome.DONE:
        step = record.apply(Landed(site.attempt.why))
        if not step[0].final:  # a person merged it, short of our last stage
            step = record.apply(Cancelled(site.attempt.why))
        if step[1]:
            _Driver(launch.Launch(record, step, []), site, loop.spent).drive()
    elif not (site.attempt.outcome or outcome_of(loop)):
        control.check()
        seat = headless.seat(loop, typed)
        launched = launch.resume(record, typed, seat, lambda s: control.within(site.fit(s), loop))
        loop = _Driver(launched, site, loop.spent).drive()
    return _conclude(site, loop)


def drop(site: Site, why: str = "") -> None:
    if site.attempt.loop:
        supervisor.sweep(site.attempt.loop)
        if site.record().apply(Cancelled(why))[1]:
            site.tell("Dropped", why)
    site.abandon()
    site.journal.put(site.task.key, None)


def _launch(site: Site, earlier: Attempt | None) -> launch.Launch:
    shared, workspace = site.shared, site.workspace
    terms = shared.terms._replace(
        settings=shared.control.within(site.fit(shared.terms.settings), None),
        verifiers=launch.in_order([*shared.terms.verifiers, Work.name]),
        warnings=[],
    )
    traits, guidance = site.traits(), workspace.guidance()
    if earlier:
        site.tell("Once more", "It starts anew, from the files as they are now.")
        template = "redo" if earlier.outcome is Outcome.CONFLICT else "retry"
        guidance += f"\n\n{prompts.render(template, why=prompts.quoted(earlier.account()))}"
    if before := site.earlier_loop(earlier):  # what the user said stays part of the task
        traits |= {
            "notes": before.notes,
            "unheard": bool(before.unheard and site.attempt.inherited),
        }
    launched = launch.begin(
        terms,
        wording(site.task),
        headless.seat(),
        run=workspace.journal.entries.run,
        task_id=site.task.id,
        stages=shared.shape.stages,
        guidance=guidance,
        bookkeeping=workspace.bookkeeping,
        **traits,
    )
    try:
        site.enter(launched.record.id)
    except Exception as error:
        launched.record.apply(Cancelled(str(error)))
        raise
    return launched


def _conclude(site: Site, loop: Loop) -> Attempt:
    site.rest()
    if not site.attempt.outcome:
        outcome, why = outcome_of(loop), notices.reason(loop)
        if loop.status is Status.CANCELLED:
            drop(site)
        elif outcome is None and loop.worktree:
            site.tell("Unfinished", f"Its work waits in {loop.worktree}")
        if outcome is None:
            raise Stop(loop.status, why)
        if site.as_listed() is None:
            outcome, why = Outcome.VANISHED, VANISHED
        site.note(outcome=outcome, why=why)
    return _close(site)


def _close(site: Site) -> Attempt:
    site.finish()
    attempt = site.attempt
    site.journal.put(site.task.key, None)
    return attempt


class _Driver(headless.Headless):
    def __init__(self, launched: launch.Launch, site: Site, counted: Usage) -> None:
        super().__init__(launched, site.shared.screen)
        self.site, self.control = site, site.shared.control
        self._counted = counted
        self._turn = 0  # the latest that the run has allowed

    def drive(self) -> Loop:
        try:
            return super().drive()
        finally:
            self._count(self.record.load())

    def hints(self, loop: Loop) -> notices.CommandHints:
        return notices.CommandHints(resume="", cancel="ralph-loop cancel")

    def tell(self, news: NoticeKind, notice: notices.Notice, loop: Loop) -> None:
        """The terms are the same for each task, and the run says who must do what next."""
        if news in (NoticeKind.STARTED, NoticeKind.RESUMED) and not self.control.first_to_start():
            notice = notice._replace(text=printable(notices.subject(loop)))
        elif news is NoticeKind.ENDED and loop.status is Status.NEEDS_PERSON:
            notice = notice._replace(title=f"Loop {loop.id} ended")
        super().tell(news, notice, loop)

    def send(self, loop: Loop, text: str, fresh: bool) -> Event | None:
        if self.site.attempt.inherited and not loop.replies:
            return Inherited(loop.ticket, engine.snapshot_of(self.record, loop).fingerprint())
        self._count(loop)
        try:
            if self._turn != loop.iteration:
                self.control.take_turn(self.site.task.key)
                self._turn = loop.iteration
        except Stop as stop:
            return (
                self.control.order_for(loop)
                if self.control.at_once
                else Interrupted(loop.ticket, str(stop))
            )
        return self._plan(loop) if loop.stage is Stage.PLAN else super().send(loop, text, fresh)

    def run_slow(self, loop: Loop, work: Callable[[Wanted], Event]) -> Event:
        try:
            if not self.wanted(loop):
                return Interrupted(loop.ticket, "")  # which is too late to count
            if loop.stage is Stage.AUDIT:
                return self._audit(loop)
            if loop.stage in (Stage.COMMIT, Stage.CI, Stage.MERGE):
                return self.site.take_stage(loop, lambda: self.wanted(loop))
        except CannotLand as unlanded:
            return Interrupted(loop.ticket, str(unlanded), unlanded.ending)
        except Stop as stop:
            self.control.end(stop)
            return Interrupted(loop.ticket, str(stop))
        return super().run_slow(loop, work)

    def current(self) -> Loop:
        loop = super().current()
        self._count(loop)
        order = self.control.order_for(loop) if loop.running else None
        return self.record.apply(order)[0] if order else loop

    def _count(self, loop: Loop) -> None:
        if loop.spent != self._counted:
            self.control.count(self.site.task.key, Spending(usage=loop.spent.beyond(self._counted)))
            self._counted = loop.spent

    def _plan(self, loop: Loop) -> Event:
        prompt = prompts.render("plan", task=prompts.task_of(loop))
        try:
            plan = calls.ask_planner(loop, prompt, lambda: self.wanted(loop))
        except AgentFailed as error:
            return Failed(loop.ticket, error.failure, loop.last_turn)
        return Planned(loop.ticket, tokens.excerpt(plan.strip(), PLAN_TOKENS) or "(No plan.)")

    def _audit(self, loop: Loop) -> Event:
        audits, done = self.site.shared.audits, loop.follow_ups.count(Stage.AUDIT.step)
        if done < len(audits):
            return self.site.report(FollowUp, loop, audits[done])
        return self.site.report(Judged, loop, f"{done} audit(s) were carried out.")

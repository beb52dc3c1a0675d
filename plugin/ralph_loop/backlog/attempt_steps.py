"""Takes one attempt from its start, or from where a run left it, to its outcome."""

from contextlib import ExitStack, suppress

from ralph_loop import prompts
from ralph_loop.backlog import conflicts
from ralph_loop.backlog.active_attempt import ActiveAttempt, task_text
from ralph_loop.backlog.checkout import Checkout
from ralph_loop.backlog.context import RunContext
from ralph_loop.backlog.delivery import Delivery, LocalDelivery, mark_done
from ralph_loop.backlog.errors import StopRun
from ralph_loop.backlog.in_place import InPlaceCheckout
from ralph_loop.backlog.in_worktree import WorktreeCheckout
from ralph_loop.backlog.results import VANISHED
from ralph_loop.backlog.task_driver import TaskDriver
from ralph_loop.backlog.task_file import GITHUB
from ralph_loop.core import attempts, events
from ralph_loop.core.attempts import Attempt
from ralph_loop.core.backlog import Outcome, Task, outcome_of, with_key
from ralph_loop.core.loop import BacklogTask, Dialogue, Loop
from ralph_loop.core.settings import Settings
from ralph_loop.core.state import Stage, Status
from ralph_loop.runtime import headless, launch, liveness, notices
from ralph_loop.store import records
from ralph_loop.store.record import Record
from ralph_loop.system import cancel, supervisor


class AttemptSteps:
    """Joins a checkout, where the work happens, to a delivery, by which it lands."""

    def __init__(self, run: RunContext, task: Task, in_worktree: bool) -> None:
        self.run, self.control = run, run.control
        self.attempt = attempt = ActiveAttempt(run, task)
        self.checkout: Checkout = (WorktreeCheckout if in_worktree else InPlaceCheckout)(attempt)
        self.delivery: Delivery = LocalDelivery(attempt, self.checkout)
        if in_worktree and run.options.pull_requests:
            from ralph_loop.backlog.github.delivery import PullRequestDelivery

            self.delivery = PullRequestDelivery(attempt, self.checkout)

    def start(self, earlier: Attempt | None) -> Attempt:
        """Makes a new attempt. `earlier` is this run's last one at the same task."""
        with ExitStack() as stack:
            if earlier and earlier.resolvable:  # Whatever landed meanwhile could conflict anew.
                with cancel.scope(self.control.stopping):
                    stack.enter_context(cancel.holding(self.run.landing_lock))
            return self._start(earlier)

    def _start(self, earlier: Attempt | None) -> Attempt:
        attempt = self.attempt
        try:
            with cancel.scope(self.control.stopping):  # Nothing is paid for yet.
                self.checkout.prepare(self.delivery.tip())
                self.delivery.find_earlier_work(earlier)
                self.checkout.set_up()
            if attempt.state.outcome:
                return self._close()
            self.control.check()
            launched = self._launch(earlier)
        except Exception:
            if (state := attempt.journal.attempt(attempt.task.key)) and not state.outcome:
                self.drop()
            raise
        return self._conclude(self._drive(launched))

    def resume(self, typed: dict[str, object]) -> Attempt:
        """Finishes the attempt that an earlier run left."""
        attempt = self.attempt
        if not attempt.state.loop:
            return self._close()
        supervisor.sweep(attempt.state.loop)
        loop = liveness.pause_if_dead(record := attempt.record())
        self.checkout.refs.restore()
        self.checkout.refs.note()
        with cancel.scope(self.control.stopping):
            if not attempt.state.outcome and self.delivery.has_landed():
                self.checkout.on_stop()
                mark_done(attempt, self.delivery)
            else:
                self.checkout.recover()

        def adapt(settings: Settings) -> Settings:
            return self.control.limited(self.checkout.adapt(settings)[0], loop)

        if attempt.state.outcome is Outcome.DONE:
            step = record.apply(events.Landed(attempt.state.why))
            if not step[0].final:  # A person merged it before our last stage.
                step = record.apply(events.Cancelled(attempt.state.why))
            if step[1]:
                self._drive(launch.Launch(record, step, []))
        elif not (attempt.state.outcome or outcome_of(loop)):
            self.control.check()
            launched = launch.resume(record, typed, headless.context(loop, typed), adapt)
            return self._conclude(self._drive(launched))
        return self._conclude(loop)

    def drop_if_obsolete(self) -> None:
        attempt, state, listed = self.attempt, self.attempt.state, None
        on_target = state.file != GITHUB and state.target == attempt.repository.branch()
        if on_target and not state.outcome:
            listed = with_key(attempt.task_file.listed(attempt.journal), state.task.key)
        loop = attempt.record().load() if state.loop and not state.outcome else None
        if why := attempts.reason_to_drop(state, loop, listed, self.checkout.exists()):
            self.drop(why)

    def drop(self, why: str = "") -> None:
        attempt = self.attempt
        if attempt.state.loop:
            supervisor.sweep(attempt.state.loop)
            if attempt.record().apply(events.Cancelled(why))[1]:
                attempt.show("Dropped", why)
            self.checkout.refs.restore()
        self.checkout.abandon()
        attempt.save(None)
        self.checkout.release()

    def _launch(self, earlier: Attempt | None) -> launch.Launch:
        run, attempt, workspace = self.run, self.attempt, self.run.workspace
        settings, environment = self.checkout.adapt(run.config.settings)
        resolves = attempt.state.resolves
        settings = settings._replace(max_iterations=1) if resolves else settings
        config = run.config._replace(settings=self.control.limited(settings, None), warnings=[])
        text, guidance, own = task_text(attempt.task), workspace.guidance(), attempt.state.worktree
        if earlier and earlier.resolvable:
            attempt.save(attempt.state.with_learnt(earlier.worktree.learnt))
        if resolves:
            attempt.show("Conflict", "The agent gets one turn to resolve it.")
            guidance += f"\n\n{conflicts.request(attempt.state.conflicts)}"
        elif earlier and not own.inherited:
            attempt.show("Once more", "It starts anew, from the files as they are now.")
            template = "redo" if earlier.outcome is Outcome.CONFLICT else "retry"
            guidance += f"\n\n{prompts.render(template, why=prompts.quoted(earlier.explanation()))}"
        # Resolving a conflict needs no plan, and its work has been audited.
        skipped = (Stage.PLAN, Stage.AUDIT) if resolves else ()
        stages = tuple(stage for stage in run.options.stages if stage not in skipped)
        task = BacklogTask(
            workspace.journal.entries.run, attempt.task.id, stages, own.folder, environment,
            guidance, workspace.bookkeeping, inherits=bool(own.inherited) and not resolves,
        )  # fmt: skip
        dialogue = Dialogue()
        if before := earlier.loop if earlier else run.earlier_loops.get(text.partition("\n")[0]):
            # What the user said to an earlier attempt stays part of the task.
            old = records.of_id(workspace.root, before).load().dialogue
            dialogue = Dialogue(notes=old.notes, unheard=old.unheard and task.inherits)
        outages = tuple(self.control.outages.values())
        launched = launch.begin(config, text, headless.context(), 0, task, dialogue, outages)
        try:
            self.checkout.enter()
            attempt.save(attempt.state.started(launched.record.id))
            self.checkout.refs.note()
        except Exception as error:
            launched.record.apply(events.Cancelled(str(error)))
            raise
        if before:
            self._replace(records.of_id(workspace.root, before), launched.record.id)
        return launched

    def _replace(self, earlier: Record, loop: str) -> None:
        """Closes an earlier attempt's loop, so that it no longer seems to need a person."""
        why = f"Replaced by loop {loop}. {notices.reason(earlier.load())}"
        earlier.apply(events.Cancelled(why))

    def _drive(self, launched: launch.Launch) -> Loop:
        return TaskDriver(launched, self.attempt, self.checkout, self.delivery).drive()

    def _conclude(self, loop: Loop) -> Attempt:
        attempt = self.attempt
        self.checkout.refs.restore()
        self.checkout.on_stop()
        with suppress(StopRun):  # The run then stops, but this attempt must still be closed.
            self.run.look_at_target()
        attempt.left_by_earlier_run = False
        if not attempt.state.outcome:
            outcome, why = outcome_of(loop), notices.reason(loop)
            if loop.status is Status.CANCELLED:
                self.drop()
            elif outcome is None and loop.backlog.worktree:
                attempt.show("Unfinished", f"Its work waits in {loop.backlog.worktree}")
            if outcome is None:
                raise StopRun(loop.status, why)
            if attempt.listed_task() is None:
                outcome, why = Outcome.VANISHED, VANISHED
            attempt.save(attempt.state.decided(outcome, why))
        return self._close()

    def _close(self) -> Attempt:
        self.checkout.close()
        state = self.attempt.state
        self.attempt.save(None)
        self.checkout.release()
        return state

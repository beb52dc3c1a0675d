"""Runs a backlog: each free slot takes the next ready task, until none can be done."""

import json
import os
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from ralph_loop.backlog import start
from ralph_loop.backlog.attempt_steps import AttemptSteps
from ralph_loop.backlog.context import RunContext
from ralph_loop.backlog.control import Control
from ralph_loop.backlog.errors import StopRun
from ralph_loop.backlog.results import Result, Results
from ralph_loop.backlog.slots import Slots
from ralph_loop.backlog.task_file import TaskFile
from ralph_loop.backlog.workspace import Workspace
from ralph_loop.core import backlog
from ralph_loop.core.attempts import Attempt
from ralph_loop.core.backlog import Outcome, RunOptions, Task
from ralph_loop.core.errors import Aborted
from ralph_loop.core.state import HEADLESS, Status
from ralph_loop.git import hooks
from ralph_loop.git.repository import Repository
from ralph_loop.runtime import headless, launch, notices
from ralph_loop.store import file_history, start_files
from ralph_loop.store.journal import Journal
from ralph_loop.system import cancel, debug, identity, signals
from ralph_loop.system.clock import POLL_SECONDS

_Work = Callable[[], Attempt]


class Run:
    def __init__(
        self,
        config: launch.ResolvedConfig,
        task_file: TaskFile,
        options: RunOptions,
        typed: dict[str, object],
        display: headless.Display,
    ) -> None:
        self.task_file, self.typed, self.display = task_file, typed, display
        self.journal = Journal(config.project)
        workspace = Workspace(Repository.of(config.project), task_file, self.journal)
        self.control = Control(config.settings, options.max_turns, workspace)
        self.slots = Slots(workspace.repository, self.journal)
        self.context = RunContext(config, options, workspace, self.control, display, self.slots)
        self.results = Results(task_file, self.journal, self.control)
        self.running: dict[futures.Future[Attempt], Task] = {}

    def work(self) -> Result:
        control, journal = self.control, self.journal
        settings, project = self.context.config.settings, self.context.config.project
        with (
            journal.exclusive(),
            hooks.guarded(settings, project, os.path.realpath(journal.folder)),
        ):
            # This comes first, because the start can be slow and must not miss a cancel.
            driver = identity.identify(HEADLESS, "", os.getpid(), {})
            journal.update(lambda entries: entries._replace(driver=driver))
            try:
                with signals.raised(control.on_signal), cancel.watched(control.halted, self._poll):
                    self._begin()
                    with self.display:
                        self._take_tasks()
                journal.heartbeat(margin=0)
                text = self.context.workspace.task_text()
                journal.update(lambda entries: entries._replace(last_text=text))
                return self.results.close(file_is_ours=self.context.on_target())
            except Aborted:  # It was stopped before its first task.
                assert control.stop
                return Result("", control.stop.status, str(control.stop), (), control.spending)
            finally:
                self.slots.remove_unused()
                start_files.discard_for_run(journal)
                journal.update(lambda entries: entries._replace(driver=None))

    def _poll(self) -> None:
        with self._stopping_on_error():
            self.control.poll()

    def _begin(self) -> None:
        """Checks that the run can start, and checks out the target branch."""
        context, journal = self.context, self.journal
        context.workspace.remove_temporary_files()
        file_history.repair(context.config.project)
        limit_notes = start.prepare_copies(context)
        for left in journal.entries.attempts:
            context.target = left.target
            self._steps_of(left).drop_if_obsolete()
        self.slots.remove_unused()
        found = self.task_file.read_or_earlier(journal)
        known = [*found.tasks, *(attempt.task for attempt in journal.entries.attempts)]
        self.results.only = start.key_of(context.options.only, known)
        notes = [*context.config.warnings, *start.prepare(context, found, self.results.only)]
        notes += limit_notes
        start_files.keep_for_run(journal, context.config.subfolder)
        journal.update(
            lambda entries: entries._replace(
                run=entries.run if entries.attempts else os.urandom(4).hex(),
                options=json.dumps(self.typed),
                run_options=context.options,
                last_file=self.task_file.path,
                last_branch=found.branch,
                last_text=context.workspace.task_text(),
            )
        )
        self.results.remember(self.task_file.listed(journal))
        self.results.open()
        if notes:
            self.display.show(notices.Notice("Note", "\n".join(notes), "warning"))

    def _take_tasks(self) -> None:
        slots, left = self.context.options.parallel or 1, list(self.journal.entries.attempts)
        with futures.ThreadPoolExecutor(slots) as pool:
            while True:
                with self._stopping_on_error():
                    for task, work in self._ready(slots, left):
                        self.running[pool.submit(self._in_scope, work)] = task
                if not self.running:
                    return
                # A signal handler may run only when this thread wakes.
                while not (ended := futures.wait(self.running, POLL_SECONDS, "FIRST_COMPLETED")[0]):
                    pass
                for future in ended:
                    del self.running[future]
                    with self._stopping_on_error():
                        self._record(future.result())

    def _ready(self, slots: int, left: list[Attempt]) -> Iterator[tuple[Task, _Work]]:
        """Yields work for each free slot: first what an earlier run left, then new tasks."""
        while left and len(self.running) < slots and not self.control.stop:
            attempt = left.pop(0)
            yield attempt.task, partial(self._steps_of(attempt).resume, self.typed)
        if len(self.running) == slots or self.control.stop:
            return
        results = self.results
        tasks = results.remember(self.context.tasks())  # The user may have added some.
        while len(self.running) < slots and (
            task := backlog.next_task(tasks, results.tried, results.only, self.running.values())
        ):
            self.control.check()
            steps = AttemptSteps(self.context, task, bool(self.context.options.parallel))
            yield task, partial(steps.start, results.latest.get(task.key))

    def _in_scope(self, work: _Work) -> Attempt:
        with cancel.scope(self.control.halted):
            return work()

    def _steps_of(self, attempt: Attempt) -> AttemptSteps:
        context = self.context
        if attempt.file != self.task_file.path:
            task_file = start.open_tasks(attempt.file, context.config.project, ())
            workspace = Workspace(context.workspace.repository, task_file, self.journal)
            context = replace(context, workspace=workspace)
        return AttemptSteps(context, attempt.task, bool(attempt.worktree.folder))

    def _record(self, attempt: Attempt) -> None:
        self.results.add(attempt)
        if attempt.outcome is Outcome.DONE:
            self.display.show(notices.Notice(f"{attempt.task.id} is done", attempt.why, "success"))

    @contextmanager
    def _stopping_on_error(self) -> Iterator[None]:
        """Stops the run, but lets the other tasks reach the end of their turns."""
        try:
            yield
        except StopRun as stop:
            self.control.end(stop)
        except Exception as error:
            self.control.end(StopRun(Status.FAILED, debug.explain(error)))

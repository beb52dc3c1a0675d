"""A whole run: each free slot takes the next ready task, until none is left that can be done."""

import json
import os
import threading
from collections.abc import Iterator
from concurrent import futures
from contextlib import contextmanager

from ralph_loop.backlog import start, task_loops
from ralph_loop.backlog.control import Control, Stop
from ralph_loop.backlog.in_place import InPlace
from ralph_loop.backlog.landing import Landing
from ralph_loop.backlog.results import Result, Results
from ralph_loop.backlog.sites import Shared, Site
from ralph_loop.backlog.task_file import TaskFile
from ralph_loop.backlog.workspace import Workspace
from ralph_loop.core import backlog
from ralph_loop.core.backlog import Outcome, RunOptions, Task
from ralph_loop.core.errors import explain
from ralph_loop.core.state import HEADLESS, Status
from ralph_loop.git.repository import Repository
from ralph_loop.runtime import launch, liveness
from ralph_loop.runtime.notices import Notice
from ralph_loop.store.journal import Attempt, Journal
from ralph_loop.system import signals
from ralph_loop.system.clock import POLL_SECONDS
from ralph_loop.ui.screen import Screen


class Run:
    def __init__(
        self,
        terms: launch.ResolvedConfig,
        task_file: TaskFile,
        shape: RunOptions,
        typed: dict[str, object],
    ) -> None:
        self.task_file, self.typed = task_file, typed
        self.journal = Journal(terms.project)
        workspace = Workspace(Repository.of(terms.project), task_file, self.journal)
        self.control = Control(terms.settings, shape.max_turns, workspace)
        self.screen = Screen.open(terms.settings.json)
        locks = threading.Lock(), threading.Lock()
        self.shared = Shared(terms, shape, "", [], workspace, self.control, self.screen, {}, *locks)
        self.tally = Results(task_file, self.journal, self.control)
        self.running: dict[futures.Future[Attempt], Task] = {}

    def work(self) -> Result:
        with self.journal.exclusive():
            # At once, because the start can be slow and must not miss a cancel.
            self.journal.update(driver=liveness.identify(HEADLESS, "", os.getpid(), {}))
            try:
                self._begin()
                with signals.raised(self.control.take_signal), self.screen:
                    self._take_tasks()
                self.journal.beat(margin=0)
                self.journal.update(last_text=self.shared.workspace.task_text())
                return self.tally.close(file_is_ours=self.shared.on_target())
            finally:
                self.journal.update(driver=None)

    def _begin(self) -> None:
        """Refuses what it must, and gets on the target branch."""
        self.shared.workspace.remove_temporary_files()
        for site in map(self._site_of, self.journal.entries.attempts):
            if why := site.reason_to_drop():
                task_loops.drop(site, why)
        found, entries = self.task_file.read_despite_agent(self.journal), self.journal.entries
        known = [*found.tasks, *(attempt.task for attempt in entries.attempts)]
        self.tally.only = start.key_of(self.shared.shape.only, known)
        self.shared, notes = start.settle(self.shared, found, self.tally.only)
        self.journal.update(
            run=entries.run if entries.attempts else os.urandom(4).hex(),
            options=json.dumps(self.typed),
            shape=self.shared.shape,
            last_file=self.task_file.path,
            last_branch=found.branch,
            last_text=self.shared.workspace.task_text(),
        )
        self.tally.see(self.task_file.listed(self.journal))
        self.tally.open()
        if notes := [*self.shared.terms.warnings, *notes]:
            self.screen.show(Notice("Note", "\n".join(notes), "warning"))

    def _take_tasks(self) -> None:
        slots, left = self.shared.shape.parallel or 1, list(self.journal.entries.attempts)
        with futures.ThreadPoolExecutor(slots) as pool:
            while True:
                with self._stopping_on_error():
                    self._fill(pool, slots, left)
                if not self.running:
                    return
                while not (ended := futures.wait(self.running, POLL_SECONDS, "FIRST_COMPLETED")[0]):
                    with self._stopping_on_error():
                        self.control.listen()
                for future in ended:
                    del self.running[future]
                    with self._stopping_on_error():
                        self._record(future.result())

    def _fill(self, pool: futures.Executor, slots: int, left: list[Attempt]) -> None:
        while left and len(self.running) < slots and not self.control.stop:
            site = self._site_of(left.pop(0))
            self.running[pool.submit(task_loops.take_up, site, self.typed)] = site.task
        if len(self.running) == slots or self.control.stop:
            return
        tasks = self.tally.see(self.shared.tasks())  # the user may have added some
        while len(self.running) < slots and (
            task := backlog.next_task(
                tasks, self.tally.tried, self.tally.only, self.running.values()
            )
        ):
            self.control.check()
            site = self._kind(bool(self.shared.shape.parallel))(self.shared, task)
            self.running[pool.submit(task_loops.make, site, self.tally.latest.get(task.key))] = task

    def _site_of(self, attempt: Attempt) -> Site:
        shared = self.shared
        if attempt.file != self.task_file.path:
            task_file = start.open_tasks(attempt.file, shared.terms.project, ())
            shared = shared._replace(
                workspace=Workspace(shared.workspace.repository, task_file, self.journal)
            )
        return self._kind(bool(attempt.worktree))(shared, attempt.task)

    def _kind(self, apart: bool) -> type[Site]:
        if apart and self.shared.shape.pull_requests:
            from ralph_loop.backlog.github.proposal import Proposal

            return Proposal
        return Landing if apart else InPlace

    def _record(self, attempt: Attempt) -> None:
        self.tally.add(attempt)
        if attempt.outcome is Outcome.DONE:
            self.screen.show(Notice(f"{attempt.task.id} is done", attempt.why, "success"))

    @contextmanager
    def _stopping_on_error(self) -> Iterator[None]:
        """The other tasks still get to the end of their turns."""
        try:
            yield
        except Stop as stop:
            self.control.end(stop)
        except Exception as error:
            self.control.end(Stop(Status.FAILED, explain(error)))

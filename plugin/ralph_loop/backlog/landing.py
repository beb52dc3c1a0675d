"""Lands the work of worktrees on the user's branch, one task at a time."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ralph_loop.backlog.apart import Apart
from ralph_loop.backlog.sites import CannotLand, Wanted
from ralph_loop.backlog.task_file import TaskFile
from ralph_loop.core.backlog import Outcome, TaskStatus
from ralph_loop.core.events import Event, Landed
from ralph_loop.core.state import Ending, Loop, Stage
from ralph_loop.core.text import listing
from ralph_loop.git import changes, runner
from ralph_loop.git.runner import GitError
from ralph_loop.runtime import engine
from ralph_loop.system.clock import POLL_SECONDS
from ralph_loop.system.processes import Unwanted

ROUNDS = 10


class Landing(Apart):
    def tip(self, wanted: Wanted) -> str:
        return self.repository.head(self.shared.target)

    def recover(self, loop: Loop) -> None:
        if not self.attempt.outcome:
            self.rest()
            if self.has_landed():
                self.settle(self.going)
            else:
                self.pass_on_edits(self.task, self.as_listed())

    def take_stage(self, loop: Loop, wanted: Wanted) -> Event:
        if loop.stage is Stage.COMMIT:
            return self.commit_all(loop, wanted)
        record = self.record()  # now, while the worktree is as the agent left it
        changes.write_patch(engine.snapshot_of(record, loop), record.change_file)
        with self._turn_to_land(wanted):
            self.require_task()
            if not any(self.try_to_land(loop, wanted) for _ in range(ROUNDS)):
                raise CannotLand(
                    Ending.HELD, f"{self.attempt.target} moved at each of {ROUNDS} tries."
                )
            self.settle(wanted)
        return Landed(self.attempt.why)

    def try_to_land(self, loop: Loop, wanted: Wanted) -> bool:
        """False if the target has moved meanwhile."""
        self.rebuild(self.tip(wanted), loop, wanted)
        if not wanted():
            raise Unwanted
        return self._advance()

    def has_landed(self) -> bool:
        """After a stop in mid-landing. A fast-forward that was proven is finished first."""
        attempt = self.attempt
        if attempt.commit and not self.repository.contains(self.tip(self.going), attempt.commit):
            with suppress(CannotLand):
                return self._advance()
            return False
        return bool(attempt.commit)

    def follow_up_landing(self, wanted: Wanted) -> str:
        """Returns where the work is."""
        return f"It is on {self.attempt.target} as {self.attempt.commit[:9]}."

    def rebuild(self, onto: str, loop: Loop, wanted: Wanted) -> None:
        """Notes as `commit` the task's work and its bookkeeping on top of `onto`, once proven."""
        worktree, target = self.worktree, self.attempt.target
        self.note(detached=True, commit="")
        try:
            if conflicts := worktree.rebase(self.attempt.base, onto):
                raise CannotLand(
                    Ending.CONFLICT, f"It conflicts with {target} in {listing(conflicts)}."
                )
            self._add_bookkeeping(loop)
            commit = worktree.head()
            if onto != self.attempt.base and (failure := self._red(loop, wanted)):
                raise CannotLand(Ending.CONFLICT, f"On top of {target}, {failure}")
            self.note(commit=commit, onto=onto)
        finally:
            self.rest()

    def _add_bookkeeping(self, loop: Loop) -> None:
        """To the files that git keeps. One that is untracked or edited gets it after landing."""
        worktree, file, progress = self.worktree, self.workspace.file, self.workspace.progress
        wanted = filter(None, [file, progress if self.attempt.learnt else ""])
        with self.shared.checkout:
            names = [name for name in wanted if self.repository.is_committed(name)]
        if file in names:
            TaskFile(os.path.join(worktree.root, file)).tick(self.task.key)
        if progress in names:
            self.add_learnings(worktree.root)
        if names:
            worktree.git.run("add", "--update", "--", *names)
            worktree.fold_in(loop.id)

    def _red(self, loop: Loop, wanted: Wanted) -> str:
        failure = self.failing_check(loop, wanted)
        if failure and self.shared.shape.setup:  # what landed meanwhile may need more installed
            self.set_up(wanted)
            return self.failing_check(loop, wanted)
        return failure

    def _advance(self) -> bool:
        attempt = self.attempt
        self.shared.check_target()
        try:
            with self.shared.checkout:
                if self.repository.head() != attempt.onto:
                    return False
                self.repository.fast_forward(attempt.commit)
        except GitError as error:
            if "index.lock" in str(error) or self.repository.head() != attempt.onto:
                time.sleep(POLL_SECONDS)  # the user, or their editor, is at work in git
                return False
            if self._bookkeeping_edited():
                return False
            why = f"{attempt.target} cannot take it as things stand in your checkout. {error}"
            raise CannotLand(Ending.HELD, why) from None
        return True

    def _bookkeeping_edited(self) -> bool:
        """Since it was put into the commit, which must then be made without it."""
        attempt, repository = self.attempt, self.repository
        changed = repository.git.run(
            "diff-tree", "-r", "-z", "--name-only", attempt.onto, attempt.commit
        )
        ours = set(runner.split(changed)).intersection(self.workspace.bookkeeping)
        return not all(map(repository.is_committed, ours))

    def settle(self, wanted: Wanted) -> None:
        where = self.follow_up_landing(wanted)
        if (task := self.as_listed()) and task.status is TaskStatus.OPEN:
            with self.shared.checkout:
                self.task_file.tick(self.task.key)
        self.add_learnings(self.repository.root)
        self.note(outcome=Outcome.DONE, why=where)

    @contextmanager
    def _turn_to_land(self, wanted: Wanted) -> Iterator[None]:
        while not self.shared.landing.acquire(timeout=POLL_SECONDS):
            if not wanted():
                raise Unwanted
        try:
            yield
        finally:
            self.shared.landing.release()

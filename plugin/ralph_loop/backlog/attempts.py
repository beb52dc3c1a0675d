"""One attempt at one task, from its first turn to a commit or a rollback.

Each step reads the journal and can be repeated, so a run that is killed anywhere can go on.
"""

import os
from collections.abc import Callable

from ralph_loop import files, notices, prompts
from ralph_loop.backlog.journal import Attempt
from ralph_loop.backlog.repository import Paths
from ralph_loop.backlog.task_loops import Stop, TaskLoops
from ralph_loop.backlog.workspace import SENTINELS, Workspace
from ralph_loop.core.backlog import REPAIR_TURNS, Outcome, Task, outcome_of
from ralph_loop.core.errors import RalphError, Refusal
from ralph_loop.core.state import Loop, Status
from ralph_loop.core.text import headline, listing
from ralph_loop.engine import snapshot_of
from ralph_loop.notices import Notice
from ralph_loop.records import store


class Attempts:
    def __init__(self, workspace: Workspace, loops: TaskLoops) -> None:
        self.workspace, self.loops = workspace, loops
        self.repository, self.journal = workspace.repository, workspace.journal
        self.task_file = workspace.task_file

    @property
    def current(self) -> Attempt:
        assert self.journal.entries.attempt
        return self.journal.entries.attempt

    def make(self, task: Task, note: str) -> Attempt:
        self.loops.check_limits()
        users_files, kept = self.workspace.sort_uncommitted()
        place = self.repository.branch(), self.repository.head()
        file = self.task_file.path, self.task_file.text()
        self.journal.update(attempt=Attempt(task, *file, *place, users_files, kept))
        return self._finish(self._run(lambda: self.loops.start(task, note, self._add_loop)))

    def take_up(self, typed: dict[str, object]) -> Attempt:
        """Finishes the attempt that an earlier run left."""
        since, untracked = self.journal.last_beat(), self.repository.changes()[1]
        ours = {*self.workspace.bookkeeping, *self.current.kept}
        later = [
            p
            for p in untracked
            if p not in ours and os.lstat(self.workspace.path(p)).st_ctime > since
        ]
        self._note(users_files=tuple({*self.current.users_files, *later}))
        self._check_branch()
        if self.current.at_rest:
            self._note(file_text=self.task_file.text(), at_rest=False)
        else:
            self._undo_ticks()
        if self.current.outcome:
            return self._finish(None)
        return self._finish(self._run(lambda: self.loops.take_up(self.current, typed)))

    def _run(self, drive: Callable[[], Loop]) -> Loop:
        try:
            return drive()
        finally:  # however the loop ended, no tick of the agent's stands
            self._undo_ticks()
            self._note(at_rest=self.current.outcome is None)

    def _finish(self, loop: Loop | None) -> Attempt:
        while True:
            if loop:
                self._take_ending(loop)
            self._check_branch()
            if self.current.outcome is not Outcome.DONE:
                self._roll_back()
                break
            if (refusal := self._land()) is None:
                break
            loop = self._repair(refusal)
        attempt = self.current
        self.journal.update(attempt=None)
        return attempt

    def _take_ending(self, loop: Loop) -> None:
        outcome, why = outcome_of(loop.ending), notices.reason(loop)
        if outcome is None:
            raise Stop(loop.status, why)
        if all(task.key != self.current.task.key for task in self.task_file.read().tasks):
            outcome, why = Outcome.VANISHED, "It is no longer in the task file."
        self._note(outcome=outcome, why=why, at_rest=False)

    def _land(self) -> str | None:
        """Commits the work and the tick together. Returns what a git hook said if it refused."""
        attempt, repository = self.current, self.repository
        leaked = repository.committed_any(attempt.base, Paths(attempt.users_files))
        if leaked and repository.own_commits(attempt.base, attempt.loops)[1]:
            repository.uncommit(attempt.base)  # the agent committed the user's own files
        self._tell_of_users_files()
        self.task_file.tick(attempt.task.key)
        message = f"{attempt.task.id}: {headline(attempt.task.title, 70)}\n\n{attempt.why}\n"
        seconds = self.loops.terms.settings.check_timeout
        return repository.commit(
            message, attempt.base, Paths(attempt.users_files), attempt.loops[-1], seconds
        )

    def _tell_of_users_files(self) -> None:
        record = store.of_id(self.repository.root, self.current.loops[0])
        changed = set(snapshot_of(record, record.load()).changed_files())
        users = Paths(self.current.users_files)
        if paths := sorted(path for path in changed.difference(SENTINELS) if path in users):
            text = f"These untracked files changed, but are taken to be yours: {listing(paths)}"
            self.loops.screen.show(Notice("Not committed", text, "warning"))

    def _repair(self, refusal: str) -> Loop | None:
        attempt, project = self.current, self.repository.root
        self.task_file.restore_marks(attempt.file_text)
        self.loops.screen.show(
            Notice("Commit refused by a git hook", headline(refusal, 300), "warning")
        )
        used = sum(store.of_id(project, id).load().iteration for id in attempt.loops[1:])
        if used >= REPAIR_TURNS:
            self._note(
                outcome=Outcome.FAILED, why=f"A git hook refuses it: {headline(refusal, 300)}"
            )
            return None
        note, turns = prompts.render("repair", output=prompts.quoted(refusal)), REPAIR_TURNS - used
        return self._run(lambda: self.loops.start(attempt.task, note, self._add_loop, turns))

    def _roll_back(self) -> None:
        attempt, repository, workspace = self.current, self.repository, self.workspace
        leave = Paths(attempt.users_files)
        message = f"{attempt.task.id}: unfinished work\n\n{attempt.why}\n"
        label = f"{attempt.task.id}-{attempt.loops[0]}"
        if attempt.saved_on:
            # A rollback was cut short, and the user may have worked in the tree since.
            latest = repository.save(label, message, attempt.base, leave)
        else:
            # What was added to the task file and the learnings meanwhile outlasts the attempt.
            lasting = {
                name: workspace.exact_text(name)
                for name in workspace.bookkeeping
                if name not in leave
            }
            kept = attempt.kept | {name: text for name, text in lasting.items() if text is not None}
            changed = {
                path for paths in repository.changes() for path in paths if path not in leave
            }
            if repository.head() == attempt.base and all(
                workspace.exact_text(n) == kept.get(n, 0) for n in changed
            ):
                return  # it changed nothing
            latest = repository.save(label, message, attempt.base, leave)
            self._note(saved_on=latest, kept=kept)
        attempt = self.current
        self.loops.screen.show(
            Notice(
                "Work saved",
                f"{attempt.task.id} is on the branch {attempt.saved_on}"
                + f", and what changed since on {latest}" * (latest != attempt.saved_on),
            )
        )
        try:
            commits, droppable = repository.own_commits(attempt.base, attempt.loops)
            if droppable:
                repository.uncommit(attempt.base)
            repository.discard(latest, leave)
            if commits and not droppable:
                self._revert(commits, leave)
        finally:
            for name, text in attempt.kept.items():
                if workspace.exact_text(name) != text:
                    workspace.put(name, text)

    def _revert(self, commits: list[str], leave: Paths) -> None:
        try:
            self.repository.revert(commits, self.current.loops[0], leave)
        except RalphError as error:
            self.journal.update(attempt=None)  # trying again would not help
            raise Stop(Status.NEEDS_PERSON, str(error)) from None

    def _undo_ticks(self) -> None:
        attempt = self.current
        try:
            undone = self.task_file.restore_marks(attempt.file_text)
        except Refusal as damage:
            aside = os.path.join(self.journal.folder, f"broken-{os.urandom(3).hex()}")
            files.replace_text(aside, self.workspace.exact_text(self.task_file.path) or "")
            self.task_file.write(attempt.file_text)
            text = f"{damage}\nWhat it held is kept at {aside}"
            self.loops.screen.show(Notice("Task file put back", text, "warning"))
            return
        if undone:
            text = f"Only evidence changes a task's status: {listing([task.id for task in undone])}"
            self.loops.screen.show(Notice("Marks undone", text, "warning"))

    def _check_branch(self) -> None:
        if (branch := self.current.branch) != self.repository.branch():
            raise Stop(
                Status.NEEDS_PERSON,
                f"{self.current.task.id} began on the branch {branch}, which is no longer checked "
                f"out. Nothing was committed or rolled back. Run: git switch {branch}",
            )

    def _add_loop(self, id: str) -> None:
        self._note(loops=(*self.current.loops, id), outcome=None, at_rest=False)

    def _note(self, **changes: object) -> None:
        self.journal.update(attempt=self.current._replace(**changes))  # type: ignore[arg-type]

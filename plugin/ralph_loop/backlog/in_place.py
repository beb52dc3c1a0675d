"""An attempt in the user's own checkout, from its first turn to a commit or a rollback."""

import os

from ralph_loop.backlog.control import Stop
from ralph_loop.backlog.sites import Site, Wanted
from ralph_loop.backlog.workspace import SENTINELS
from ralph_loop.core.backlog import Outcome, with_key
from ralph_loop.core.errors import RalphError, Refusal
from ralph_loop.core.events import Event, Judged, Landed
from ralph_loop.core.state import Loop, Stage, Status
from ralph_loop.core.text import listing
from ralph_loop.git.repository import Paths
from ralph_loop.runtime import engine
from ralph_loop.store.journal import Attempt
from ralph_loop.system import files


class InPlace(Site):
    def prepare(self, earlier: Attempt | None) -> None:
        users_files, kept = self.workspace.sort_uncommitted()
        place = self.repository.branch(), self.repository.head()
        attempt = Attempt(self.task, self.task_file.path, *place, file_text=self.task_file.text())
        self.journal.put(self.task.key, attempt._replace(users_files=users_files, kept=kept))

    def recover(self, loop: Loop) -> None:
        self.shared.check_target()
        attempt = self.attempt
        tracked, untracked = map(self._changed_while_stopped, self.repository.changes())
        self.note(users_files=tuple({*attempt.users_files, *untracked}))
        if tracked:
            text = f"These are committed, or saved and rolled back, with it: {listing(tracked)}"
            self.tell("Edited while it was stopped", text, "warning")
        if attempt.at_rest:
            self.pass_on_edits(attempt.as_left or self.task, self.as_listed())
            self.note(file_text=self.task_file.text(), at_rest=False)
        elif attempt.outcome is not Outcome.DONE:
            self._undo_ticks()

    def take_stage(self, loop: Loop, wanted: Wanted) -> Event:
        if loop.stage is Stage.COMMIT:
            self.shared.check_target()  # before any mark is undone
            self._undo_ticks()
        self.require_task()
        return (
            self._commit(loop, wanted) if loop.stage is Stage.COMMIT else self._land(loop, wanted)
        )

    def rest(self) -> None:
        if self.attempt.outcome is not Outcome.DONE:  # no tick of the agent's stands
            self._undo_ticks()
            left = with_key(self.task_file.read().tasks, self.task.key)
            self.note(at_rest=self.attempt.outcome is None, as_left=left)

    def finish(self) -> None:
        if self.attempt.outcome is not Outcome.DONE:
            self.note(at_rest=False)
            self.shared.check_target()
            self._roll_back()

    def abandon(self) -> None:
        """The work stays in the checkout, for the user to keep or drop."""
        if not self.attempt.at_rest:
            self._undo_ticks()

    def _commit(self, loop: Loop, wanted: Wanted) -> Event:
        """With the tick, unless a review is still to come."""
        attempt, repository = self.attempt, self.repository
        leave = Paths(attempt.users_files)
        leaked = repository.committed_any(attempt.base, leave)
        if leaked and repository.own_commits(attempt.base, attempt.loop)[1]:
            repository.uncommit(attempt.base)  # the agent committed the user's own files
        self._tell_of_users_files(loop)
        return (
            self._commit_ticked(loop, wanted)
            if Stage.REVIEW not in loop.stages
            else self.commit(repository, leave, loop, wanted, landing=False)
        )

    def _commit_ticked(self, loop: Loop, wanted: Wanted) -> Event:
        self.task_file.tick(self.task.key)
        event = self.commit(self.repository, Paths(self.attempt.users_files), loop, wanted)
        if not isinstance(event, Judged):
            self._undo_ticks(quietly=True)
        return event

    def _land(self, loop: Loop, wanted: Wanted) -> Event:
        """The commit is on the target already. After a review, it still lacks the tick."""
        attempt, repository = self.attempt, self.repository
        if Stage.REVIEW in loop.stages:
            own = repository.tip_if_named(self.message(loop), attempt.base)
            if own and repository.may_amend(own.id):
                self.task_file.tick(self.task.key)
                repository.stage(attempt.base, Paths(attempt.users_files))
                repository.fold_in(loop.id, self.task_file.closing(self.task))
            elif not isinstance(event := self._commit_ticked(loop, wanted), Judged):
                return event
        commit = repository.head()
        self.note(outcome=Outcome.DONE, commit=commit, why=f"Committed as {commit[:9]}")
        return Landed(f"It is on {attempt.target} as {commit[:9]}.")

    def _changed_while_stopped(self, paths: list[str]) -> list[str]:
        ours, since = {*self.workspace.bookkeeping, *self.attempt.kept}, self.journal.last_beat
        there = (p for p in paths if p not in ours and os.path.lexists(self.workspace.path(p)))
        return [path for path in there if os.lstat(self.workspace.path(path)).st_ctime > since]

    def _tell_of_users_files(self, loop: Loop) -> None:
        changed = set(engine.snapshot_of(self.record(), loop).changed_files())
        users = Paths(self.attempt.users_files)
        if paths := sorted(path for path in changed.difference(SENTINELS) if path in users):
            text = f"These untracked files changed, but are taken to be yours: {listing(paths)}"
            self.tell("Not committed", text, "warning")

    def _roll_back(self) -> None:
        attempt, repository, workspace = self.attempt, self.repository, self.workspace
        leave = Paths(attempt.users_files)
        message = f"{attempt.task.id}: unfinished work\n\n{attempt.why}\n"
        label = f"{attempt.task.id}-{attempt.loop}"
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
            changed = repository.changed_but(leave)
            if repository.head() == attempt.base and all(
                workspace.exact_text(n) == kept.get(n, 0) for n in changed
            ):
                return  # it changed nothing
            latest = repository.save(label, message, attempt.base, leave)
            self.note(saved_on=latest, kept=kept)
        attempt = self.attempt
        since = f", and what changed since on {latest}" * (latest != attempt.saved_on)
        self.tell("Work saved", f"It is on the branch {attempt.saved_on}{since}")
        try:
            commits, droppable = repository.own_commits(attempt.base, attempt.loop)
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
            self.repository.revert(commits, self.attempt.loop, leave)
        except RalphError as error:
            self.journal.put(self.task.key, None)  # trying again would not help
            raise Stop(Status.NEEDS_PERSON, str(error)) from None

    def _undo_ticks(self, quietly: bool = False) -> None:
        attempt = self.attempt
        try:
            undone = self.task_file.restore_marks(attempt.file_text)
        except Refusal as damage:
            aside = os.path.join(self.journal.folder, f"broken-{os.urandom(3).hex()}")
            files.replace_text(aside, self.workspace.exact_text(self.task_file.path) or "")
            self.task_file.write(attempt.file_text)
            text = f"{damage}\nWhat it held is kept at {aside}"
            self.tell("Task file put back", text, "warning")
            return
        if undone:
            self.repository.git.ask("reset", "--quiet", "--", self.workspace.file)
        if undone and not quietly:
            text = f"Only evidence changes a task's status: {listing([task.id for task in undone])}"
            self.tell("Marks undone", text, "warning")

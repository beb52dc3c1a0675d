"""Runs an attempt in the user's own checkout, up to a commit or a rollback."""

import os

from ralph_loop.backlog.active_attempt import ActiveAttempt
from ralph_loop.backlog.checkout import Checkout, commit_work
from ralph_loop.backlog.errors import FilesAltered, NeedsTurn, StopRun
from ralph_loop.backlog.workspace import SENTINELS
from ralph_loop.core.attempts import Attempt, AttemptPhase, InPlaceState
from ralph_loop.core.backlog import Outcome, with_key
from ralph_loop.core.errors import RalphError, Refusal
from ralph_loop.core.loop import Loop
from ralph_loop.core.state import Stage, Status
from ralph_loop.core.text import listing
from ralph_loop.git.repository import PathSet
from ralph_loop.store.file_history import FileHistory
from ralph_loop.system import files
from ralph_loop.verify import watch


class InPlaceCheckout(Checkout):
    def __init__(self, attempt: ActiveAttempt) -> None:
        self.attempt, self.workspace = attempt, attempt.workspace
        self.repository, self.task_file = attempt.repository, attempt.task_file

    def prepare(self, base: str) -> None:
        attempt, in_place = self.attempt, InPlaceState(self.task_file.text())
        users_files, kept = self.workspace.classify_uncommitted()
        state = Attempt(attempt.task, self.task_file.path, attempt.run.target, base)
        attempt.save(state._replace(users_files=users_files, kept=kept, in_place=in_place))

    def recover(self) -> None:
        attempt, state = self.attempt, self.attempt.state
        attempt.run.require_target()
        tracked, untracked = map(self._changed_while_stopped, self.repository.changes())
        attempt.save(state._replace(users_files=tuple({*state.users_files, *untracked})))
        if tracked:
            text = f"These are committed, or saved and rolled back, with it: {listing(tracked)}"
            attempt.show("Edited while it was stopped", text, "warning")
        if state.phase is AttemptPhase.STOPPED:
            attempt.forward_edits(state.in_place.as_left or attempt.task, attempt.listed_task())
            attempt.save(attempt.state.resumed(self.task_file.text()))
        elif state.outcome is not Outcome.DONE:
            self._undo_ticks()

    def commit(self, loop: Loop) -> str:
        """Commits with the tick, unless a review is still to come."""
        attempt, repository, base = self.attempt, self.repository, self.attempt.state.base
        attempt.run.require_target()  # On another branch, the task file is not ours to change.
        self._undo_ticks()
        attempt.require_task()
        leaked = repository.committed_any(base, self._leave)
        if leaked and repository.own_commits(base, loop.id)[1]:
            repository.uncommit(base)  # The agent has committed the user's own files.
        changed = set(FileHistory(loop).changed_files()).difference(SENTINELS)
        if paths := sorted(filter(self._leave.__contains__, changed)):
            text = f"These untracked files changed, but are taken to be yours: {listing(paths)}"
            attempt.show("Not committed", text, "warning")
        if Stage.REVIEW not in loop.backlog.stages:
            return self._commit_with_tick(loop)
        message = attempt.commit_message(loop, lands=False)
        return commit_work(repository, base, self._leave, message, loop)

    def build_landing(self, onto: str, loop: Loop) -> None:
        """Adds the tick if a review has delayed it. The commit is on the target already."""
        attempt, repository, base = self.attempt, self.repository, self.attempt.state.base
        if Stage.REVIEW in loop.backlog.stages:
            own = repository.head_if_named(attempt.commit_message(loop), base)
            if own and repository.may_amend(own.id):
                self.task_file.tick(attempt.task.key)
                repository.stage(base, self._leave)
                repository.amend(loop.id, self.task_file.closing(attempt.task))
            else:
                self._commit_with_tick(loop)
            onto = repository.head()
        attempt.save(attempt.state.ready_to_land(commit=onto, onto=onto))

    def on_stop(self) -> None:
        state = self.attempt.state
        if state.outcome is not Outcome.DONE:
            self._undo_ticks()
        if state.outcome is None:
            self.attempt.save(state.stopped(with_key(self.task_file.read().tasks, state.task.key)))

    def close(self) -> None:
        if self.attempt.state.outcome is not Outcome.DONE:
            self.attempt.run.require_target()
            self._roll_back()

    def abandon(self) -> None:
        """Leaves the work in the checkout, for the user to keep or drop."""
        if self.attempt.state.phase is not AttemptPhase.STOPPED:
            self._undo_ticks()

    @property
    def _leave(self) -> PathSet:
        """Lists what stays out of commits: the user's untracked files, and the checks' reports."""
        reports = watch.reports(FileHistory(self.attempt.record().load()))
        return PathSet([*self.attempt.state.users_files, *reports])

    def _commit_with_tick(self, loop: Loop) -> str:
        attempt, message = self.attempt, self.attempt.commit_message(loop)
        self.task_file.tick(attempt.task.key)
        try:
            return commit_work(self.repository, attempt.state.base, self._leave, message, loop)
        except (NeedsTurn, FilesAltered):
            self._undo_ticks(quietly=True)
            raise

    def _changed_while_stopped(self, paths: list[str]) -> list[str]:
        ours = {*self.workspace.bookkeeping, *self.attempt.state.kept}
        since = self.attempt.journal.last_heartbeat
        there = (p for p in paths if p not in ours and os.path.lexists(self.workspace.path(p)))
        return [path for path in there if os.lstat(self.workspace.path(path)).st_ctime > since]

    def _roll_back(self) -> None:
        attempt, repository, workspace = self.attempt, self.repository, self.workspace
        state, leave, kept = attempt.state, self._leave, attempt.state.kept
        if not state.saved_on:
            # What was added to the task file and the learnings meanwhile outlasts the attempt.
            names = (name for name in workspace.bookkeeping if name not in leave)
            kept = kept | {n: text for n in names if (text := workspace.exact_text(n)) is not None}
            changed = repository.changed_except(leave)
            only_ours = all(n in kept and workspace.exact_text(n) == kept[n] for n in changed)
            if only_ours and repository.head() == state.base:
                return
        # After a rollback that was cut short, this saves what the user may have done since.
        message = f"{state.task.id}: unfinished work\n\n{state.why}\n"
        latest = repository.save(f"{state.task.id}-{state.loop}", message, state.base, leave)
        attempt.save(state._replace(saved_on=state.saved_on or latest, kept=kept))
        earlier = f"{state.saved_on}, and what changed since on " if state.saved_on else ""
        attempt.show("Work saved", f"It is on the branch {earlier}{latest}")
        try:
            commits, droppable = repository.own_commits(state.base, state.loop)
            if droppable:
                repository.uncommit(state.base)
            repository.discard(latest, leave)
            if commits and not droppable:
                self._revert(commits)
        finally:
            for name, text in kept.items():
                if workspace.exact_text(name) != text:
                    workspace.put(name, text)

    def _revert(self, commits: list[str]) -> None:
        try:
            self.repository.revert(commits, self.attempt.state.loop, self._leave)
        except RalphError as error:
            self.attempt.save(None)  # Trying again would not help.
            raise StopRun(Status.NEEDS_PERSON, str(error)) from None

    def _undo_ticks(self, quietly: bool = False) -> None:
        attempt, original = self.attempt, self.attempt.state.in_place.file_text
        try:
            undone = self.task_file.restore_marks(original)
        except Refusal as damage:
            aside = os.path.join(attempt.journal.folder, f"broken-{os.urandom(3).hex()}")
            files.replace_text(aside, self.workspace.exact_text(self.task_file.path) or "")
            self.task_file.write(original)
            text = f"{damage}\nWhat it held is kept at {aside}"
            attempt.show("Task file put back", text, "warning")
            return
        if undone:
            self.repository.git.ask("reset", "--quiet", "--", self.workspace.file)
        if undone and not quietly:
            text = f"Only evidence changes a task's status: {listing([task.id for task in undone])}"
            attempt.show("Marks undone", text, "warning")

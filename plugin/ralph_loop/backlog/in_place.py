"""Runs an attempt in the user's own checkout, up to a commit or a rollback."""

import os
from pathlib import PurePosixPath

from ralph_loop.backlog import local_files
from ralph_loop.backlog.active_attempt import ActiveAttempt
from ralph_loop.backlog.bookkeeping import Bookkeeping
from ralph_loop.backlog.checkout import Checkout
from ralph_loop.backlog.errors import CannotLand, FilesAltered, StopRun
from ralph_loop.backlog.proof import describe
from ralph_loop.backlog.withheld import MOVED
from ralph_loop.backlog.work import Work
from ralph_loop.core.attempts import AttemptPhase, InPlaceState
from ralph_loop.core.backlog import Outcome, TaskStatus, with_key
from ralph_loop.core.loop import Loop
from ralph_loop.core.secrets import is_secret_name
from ralph_loop.core.settings import Settings
from ralph_loop.core.state import Ending, Status
from ralph_loop.core.text import listing
from ralph_loop.git import moves
from ralph_loop.git.draft import Draft, switch_files
from ralph_loop.git.repository import Repository
from ralph_loop.store.file_history import FileHistory
from ralph_loop.verify.guard import kinds


class InPlaceCheckout(Checkout):
    def __init__(self, attempt: ActiveAttempt) -> None:
        super().__init__(attempt)
        self.where, self.task_file = attempt.repository, attempt.task_file
        self.bookkeeping = Bookkeeping(attempt)

    def prepare(self, base: str) -> None:
        self.repository.require_settled()
        local, kept = self.workspace.classify_uncommitted()
        users = self.back_up(local)
        self._start_heartbeat()
        moves.start_recording(self.repository, self.run.target)
        in_place = InPlaceState(self.task_file.text())
        state = self.attempt.new_state(base)
        self.attempt.save(state._replace(users_files=users, kept=kept, in_place=in_place))

    def set_up(self) -> None:
        super().set_up()
        state, users = self.attempt.state, self.users_files
        inherited = self.inherited_paths()
        taken = {*users, *(str(up) for p in users if inherited for up in PurePosixPath(p).parents)}
        if in_the_way := sorted(path for path in inherited if path in users or path in taken):
            why = f"Its work would overwrite files of yours: {listing(in_the_way)}."
            self.attempt.save(
                state.decided(Outcome.HELD, why)._replace(saved_on=state.worktree.branch)
            )

    def adapt(self, settings: Settings) -> tuple[Settings, dict[str, str]]:
        return settings, moves.variables(self.run.target)

    def recover(self) -> None:
        attempt = self.attempt
        if not self.run.on_target() and attempt.state.phase is not AttemptPhase.STOPPED:
            work = self.current_work(attempt.state.base)  # It was killed on another branch.
            work.extras = [path for path in work.extras if not self._changed_while_stopped(path)]
            self._return_users_files(work)
        self.run.require_target()
        super().recover()
        self._note_users_edits()
        state = attempt.state
        if state.phase is AttemptPhase.STOPPED:
            attempt.forward_edits(state.in_place.as_left or attempt.task, attempt.listed_task())
            kept = {name: self.workspace.exact_text(name) or "" for name in state.kept}
            attempt.save(attempt.state.resumed(self.task_file.text(), kept))
        elif state.outcome is not Outcome.DONE:
            self.bookkeeping.repair()

    def before_commit(self) -> bool:
        self.run.require_target()  # On another branch, the task file is not ours to change.
        repaired = self.bookkeeping.repair()
        self.attempt.require_task()
        return repaired

    def parent(self) -> str:
        floor, base = self._floor(), self.attempt.state.base
        if moves.lacks_work(self.repository, floor.commit, base):
            raise CannotLand(f"{self.run.target} has lost commits.", Ending.NOT_COMMITTED)
        added = self.repository.changes_between(base, floor.commit) if floor.has_own else {}
        if leaked := [p for p in added if p in self.users_files or is_secret_name(p)]:
            why = f"{self.run.target} now has commits with {listing(leaked)}."
            raise CannotLand(why, Ending.NOT_COMMITTED)
        return floor.commit

    def reset_to(self, parent: str) -> None:
        if self.repository.unfinished() or self.repository.head() != parent:
            self.repository.reset(parent)

    def tidy(self, work: Work) -> bool:
        """An ignored binary file may be a running program's database, so it stays."""
        users = self.users_files
        by_user = {p for p in work.extras if p in users and p not in work.local_changes}
        by_user.update(work.patched)  # There is no copy of these.
        paths = [p for p in work.extras if p not in by_user and not self._is_live_data(work, p)]
        self._put_back(work, paths)
        return bool(paths)

    def build_landing(self, onto: str, loop: Loop) -> None:
        """Replaces the task's commit, which is on the target already, by one with the tick."""
        assert self.committed
        attempt, made = self.attempt, self.committed[1]
        self.run.require_target()
        if onto != made.id:
            raise FilesAltered(f"{self.run.target} keeps moving.")
        self.task_file.tick(attempt.task.key)
        with Draft(self.repository, made.tree) as draft:
            draft.add(self.bookkeeping.to_commit(), self.where.root)
            tree = draft.write()
        # A hook may have pushed it.
        parent = made.id if self.repository.is_published(made.id) else made.parents
        commit = self.repository.commit_tree(tree, [parent], attempt.landing_message(made))
        self.repository.reset(commit)
        attempt.save(attempt.state.ready_to_land(commit=commit, onto=commit))

    def on_stop(self) -> None:
        state = self.attempt.state
        if state.outcome is Outcome.DONE or state.phase is AttemptPhase.STOPPED:
            return
        if self.run.on_target():
            self.bookkeeping.repair()
        if state.outcome is None:
            self._return_users_files(self.current_work(state.base))
            listed = with_key(self.task_file.read().tasks, state.task.key)
            self.attempt.save(self.attempt.state.stopped(listed))

    def close(self) -> None:
        attempt, state = self.attempt, self.attempt.state
        if not state.loop:
            return
        if state.outcome is Outcome.DONE:
            work = self.committed[0] if self.committed else self.current_work(state.commit)
            self._return_users_files(work)
            if left := [p for p in work.extras if p in work.withheld and work.exists(p)]:
                attempt.remark("Left out", f"Not committed: {describe(work, left)}.")
        else:
            self.run.require_target()
            self._roll_back()
        if not attempt.state.is_proven and attempt.was_held():
            attempt.journal.hold(state.worktree.branch, None)
            self.repository.git.ask("branch", "--delete", "--force", state.worktree.branch)

    def abandon(self) -> None:
        """Rolls back, unless the user has gone on working with the files since it stopped."""
        attempt = self.attempt
        if not (attempt.state.loop and self.run.on_target()):
            return
        if attempt.left_by_earlier_run:
            super().recover()
            task = with_key(self.task_file.listed(attempt.journal), attempt.task.key)
            taken_over = self._note_users_edits() or (task and task.status is TaskStatus.DONE)
            self.on_stop()
            if taken_over or self._floor().commit != attempt.state.base:
                attempt.show("Work left", "It stays in your checkout, where you have gone on.")
                return
        self.close()

    def _floor(self) -> moves.Floor:
        state = self.attempt.state
        return moves.floor(self.repository, state.target, state.base)

    def _note_users_edits(self) -> list[str]:
        """Takes what changed while it was stopped for the user's, but for the task's own files."""
        state, history = self.attempt.state, FileHistory(self.attempt.record().load())
        last = [history.start, *(saved.tree for saved in history.saved())][-1]
        names = local_files.entries(self.where.uncommitted(), self.run.slots.left_out)
        changed = {change.path for change in history.changes_since(last)}
        changed.update(self.backup.changed(local_files.scan(self.where.root, names).files))
        goes_on = not state.outcome and not self.attempt.record().load().final
        own = set(history.changed_files(last)) if goes_on else set()
        users = self.users_files
        edits = [
            path
            for path in changed.difference(self.workspace.bookkeeping, state.kept)
            if (path in users or path not in own) and self._changed_while_stopped(path)
        ]
        self.attempt.save(state._replace(users_files=tuple({*state.users_files, *edits})))
        found = local_files.scan(self.where.root, edits).files
        if state.phase is not AttemptPhase.STOPPED:  # A killed run's agent can have lived on.
            self._keep_earlier([path for path in self.backup.changed(found) if path in edits])
        self.backup.update(edits, found)
        self._start_heartbeat()
        return edits

    def _start_heartbeat(self) -> None:
        self.attempt.journal.edits_noted = True
        self.attempt.journal.heartbeat()

    def _keep_earlier(self, paths: list[str]) -> None:
        """Saves the backup of changed files that are not put back, once in a run."""
        if paths := [
            p for p in paths if p in self.backup.stamps and p not in self.run.kept_earlier
        ]:
            self.run.kept_earlier.update(paths)
            self.backup.restore(paths, folder := self.attempt.record().path("earlier"))
            text = f"These files of yours have changed: {listing(paths)}. "
            self.attempt.remark("Not put back", f"{text}Their earlier versions are in {folder}")

    def _changed_while_stopped(self, name: str) -> bool:
        if not os.path.lexists(path := self.workspace.path(name)):
            return self.attempt.state.phase is AttemptPhase.STOPPED
        return os.lstat(path).st_ctime > self.attempt.journal.last_heartbeat

    def _is_live_data(self, work: Work, path: str) -> bool:
        whole, checkpoints = self.workspace.path(path), work.history.checkpoints
        if not (work.exists(path) and os.path.isfile(whole)) or checkpoints.objects.find(
            work.checkpoint, path
        ):
            return False
        with open(whole, "rb") as file:
            return b"\0" in file.read(8000)

    def _return_users_files(self, work: Work) -> None:
        """Restores the user's own files that were overwritten or deleted."""
        changed = (path for path in work.extras if path in work.local_changes)
        users = (path for path in changed if path in self.backup.stamps)
        rebuilt = {p for p in work.extras if kinds.is_in_built(p) and not work.at_start(p)}
        harmed = [path for path in users if not (path in rebuilt and work.exists(path))]
        self._keep_earlier(live := [path for path in harmed if self._is_live_data(work, path)])
        if self.attempt.state.outcome is None:  # With the originals back, these would seem new.
            self.keep(work, [path for path, why in work.withheld.items() if why == MOVED])
        self._put_back(work, [path for path in harmed if path not in live])
        if work.patched:
            text = f"It edited installed packages, so install them again: {listing(work.patched)}."
            self.attempt.remark("Not put back", text)
        gone = (name for name in self.attempt.state.users_files if not work.exists(name))
        if needed := [name for name in gone if name.endswith("/") and "cache" not in name.lower()]:
            self.attempt.remark(
                "Not put back", f"It removed {listing(needed)}, of which there is no copy."
            )

    def _put_back(self, work: Work, paths: list[str]) -> None:
        users = [path for path in paths if path in self.backup.stamps]
        obstacles = {local_files.obstacle(self.where.root, path) for path in users} - {""}
        self.keep(work, [*sorted(obstacles), *paths])
        work.put_back(paths, self.where.root)
        if users:
            self.attempt.remark(
                "Put back", f"These files of yours were restored: {listing(users)}."
            )

    def _roll_back(self) -> None:
        attempt, repository, state = self.attempt, self.repository, self.attempt.state
        floor = self._floor()
        rewritten = moves.lacks_work(repository, floor.commit, state.base)
        work = self.current_work(floor.commit)
        if state.is_proven and self.committed:
            repository.git.run("branch", "--force", state.worktree.branch, self.committed[1].id)
            attempt.journal.hold(state.worktree.branch, attempt.digest)
            attempt.save(state._replace(saved_on=state.worktree.branch))
        self.save(work, [state.base] if rewritten else [])
        tree = work.tree()
        repository.reset(floor.commit)
        self._return_users_files(work)
        work.extras = [path for path in work.extras if path not in self.backup.stamps]
        self.tidy(work)
        # What has been committed meanwhile stays. All else goes back to the first checkpoint.
        moved = set(repository.changes_between(state.base, floor.commit)).intersection(work.paths)
        work.put_back(
            [p for p in work.paths if p not in moved and p not in work.nested], self.where.root
        )
        if moved:
            switch_files(repository, tree, floor.commit, moved)
        self._roll_back_nested(work)
        if state.outcome and (rewritten or floor.has_own):
            attempt.remark("History kept", self._history_report(floor.commit))
            why = f"The history of {state.target} is not what was expected. Look at it first."
            attempt.run.control.end(StopRun(Status.NEEDS_PERSON, why))

    def _roll_back_nested(self, work: Work) -> None:
        """Returns each submodule to its commit. A commit made in it stays on its branch there."""
        submodules = self.repository.submodules()
        for path in work.nested:
            if path not in submodules:
                work.keep([f"{path}/.git"])
                continue
            inner = Repository(self.workspace.path(path))
            if inner.head() != submodules[path]:
                inner.git.run("update-ref", "--no-deref", "HEAD", submodules[path])
            inner.git.run("reset", "--quiet", *(["--hard"] if path in work.submodules else []))

    def _history_report(self, tip: str) -> str:
        state = self.attempt.state
        return (
            f"While {state.task.id} ran, {state.target} went from {state.base[:9]} to {tip[:9]} "
            "by commits that are pushed or not the task's alone. They are all kept, and may hold "
            f"unverified work. See: git log {state.base[:9]}...{tip[:9]}"
        )

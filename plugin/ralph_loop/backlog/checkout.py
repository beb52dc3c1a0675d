"""The folder where an attempt's work happens, and how that work becomes a commit.

Each step reads the journal and can be repeated, so a run that is killed anywhere can go on.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from concurrent.futures import Future
from functools import cached_property, partial

from ralph_loop.backlog import ancestry, conflicts, local_files, patched, proof, saved_branches
from ralph_loop.backlog.active_attempt import ActiveAttempt
from ralph_loop.backlog.errors import CannotLand, FilesAltered, NeedsTurn
from ralph_loop.backlog.local_files import Backup
from ralph_loop.backlog.shared_refs import SharedRefs
from ralph_loop.backlog.work import Work
from ralph_loop.core.backlog import Outcome
from ralph_loop.core.errors import RalphError
from ralph_loop.core.loop import Loop
from ralph_loop.core.settings import Settings
from ralph_loop.core.state import Ending
from ralph_loop.core.text import listing
from ralph_loop.git import draft
from ralph_loop.git.copy import NoReplay
from ralph_loop.git.repository import Commit, PathSet, Repository
from ralph_loop.store.file_history import FileHistory
from ralph_loop.system import threads
from ralph_loop.verify import running
from ralph_loop.verify.output import Output, failure_excerpt


class Checkout(ABC):
    where: Repository
    set_up_copy: Callable[[str], object] | None = None

    def __init__(self, attempt: ActiveAttempt) -> None:
        self.attempt, self.run = attempt, attempt.run
        self.workspace, self.repository = attempt.workspace, attempt.repository
        self.committed: tuple[Work, Commit] | None = None  # The commit stage sets this.
        self.refs = SharedRefs(attempt)
        self._inherited_tree = ""
        self._searches: dict[int, Future[list[str]]] = {}

    @abstractmethod
    def prepare(self, base: str) -> None:
        """Saves a new attempt, which starts from the commit `base`."""

    @abstractmethod
    def adapt(self, settings: Settings) -> tuple[Settings, dict[str, str]]:
        """Returns the settings and the environment variables that work in this place."""

    @abstractmethod
    def build_landing(self, onto: str, loop: Loop) -> None:
        """Builds and checks a commit of the work and its tick on `onto`, and saves its id."""

    @abstractmethod
    def on_stop(self) -> None:
        """Tidies up after the loop has stopped, for whatever reason."""

    @abstractmethod
    def close(self) -> None:
        """Cleans up after an attempt that has ended, and keeps any work that did not land."""

    @abstractmethod
    def parent(self) -> str:
        """Returns the commit that the task's commit goes on."""

    @abstractmethod
    def reset_to(self, parent: str) -> None:
        """Drops the agent's own commits, and leaves the files as they are."""

    @abstractmethod
    def tidy(self, work: Work) -> bool:
        """Takes away the changes that no commit will hold. Says whether there were any."""

    @cached_property
    def backup(self) -> Backup:
        return self.run.slots.backup_of(self.where.root)

    @property
    def users_files(self) -> PathSet:
        return PathSet([*self.attempt.state.users_files, *self.backup.stamps])

    def back_up(self, names: Collection[str]) -> tuple[str, ...]:
        """Backs up those local files. Returns the ones that are passed over."""
        unseen = PathSet([*self.workspace.bookkeeping, *self.run.slots.left_out])
        listing = local_files.scan(self.where.root, (name for name in names if name not in unseen))
        self.backup.take({name: info for name, info in listing.files.items() if name not in unseen})
        among = PathSet(names)
        return *listing.installed, *listing.skipped, *(name for name in unseen if name in among)

    def set_up(self) -> None:
        """Readies the files for the agent, and merges any work that an earlier attempt proved."""
        state = self.attempt.state
        left, inherited = self.repository.head(state.worktree.branch), state.worktree.inherited
        if left and state.outcome is not Outcome.HELD:
            self.keep_unless_merged(left, inherited or state.base)
        if inherited and not state.outcome:
            # A held commit stands alone, but a pull request can have gained more.
            ancestor = f"{inherited}^"
            if state.pull.number:
                ancestor = self.repository.git.text("merge-base", state.base, inherited)
            self._inherited_tree, found = conflicts.carry_over(
                self.repository, inherited, ancestor, state.base, state.target
            )
            paths = tuple(path for path in found.paths if path not in self.workspace.bookkeeping)
            self.attempt.save(state._replace(conflicts=found._replace(paths=paths)))

    def enter(self) -> None:
        """Hands the files to the agent, once the loop has taken its first checkpoint."""
        if paths := self.inherited_paths():
            draft.switch_files(self.where, self.attempt.state.base, self._inherited_tree, paths)
            self.where.set_index(self._inherited_tree)  # It may hold an ignored file.

    def inherited_paths(self) -> set[str]:
        if not self._inherited_tree:
            return set()
        changed = self.repository.changes_between(self.attempt.state.base, self._inherited_tree)
        return set(changed).difference(self.workspace.bookkeeping)

    def exists(self) -> bool:
        return True

    def recover(self) -> None:
        """Readies an attempt that an earlier run left."""
        if self.exists() and not self.backup.is_taken:  # An earlier version took none.
            users = PathSet(self.attempt.state.users_files)
            names = local_files.entries(self.where.uncommitted(), self.run.slots.left_out)
            self.back_up([name for name in names if name in users])

    def abandon(self) -> None:
        """Cleans up after an attempt that was cancelled, or that never got a loop."""
        if self.attempt.state.loop:
            self.close()

    def release(self) -> None:
        """Hands the folder on to the next task, once the journal has forgotten this one."""
        return

    def search_packages(self, loop: Loop) -> Future[list[str]]:
        """Starts to look for edited packages. That is slow, so it overlaps with the checks."""
        if (turn := loop.dialogue.prompts) not in self._searches:
            began = os.stat(FileHistory(loop).start_file).st_mtime_ns
            search = partial(patched.since, began, self.where.root, self.attempt.state.users_files)
            self._searches = {turn: threads.start(search)}
        return self._searches[turn]

    def before_commit(self) -> bool:
        """Deals with the task file and the learnings. Says whether that changed any file."""
        return False

    def commit(self, loop: Loop, history: FileHistory) -> str:
        """Commits the files that were verified. The tick waits until the work lands."""
        attempt, checkpoint = self.attempt, history.checkpoints.latest()
        if history.fingerprint(checkpoint) != loop.progress.current:
            raise FilesAltered("The files keep changing after they are verified.")
        checkpoint = "" if self.before_commit() else checkpoint
        parent, packages = self.parent(), self.search_packages(loop).result()
        work = Work(attempt, self.where, self.backup, history, parent, packages, checkpoint)
        if nested := [path for path in work.nested if path not in work.submodules]:
            raise NeedsTurn(
                f"These are repositories of their own, whose changes would be left out: "
                f"{listing(nested)}. Remove a new folder's .git. A submodule can only be moved "
                "to a commit that its remote already has, so do that work outside it."
            )
        self.vet(work)
        self._undo_history_changes(work)
        if why := conflicts.unresolved(self.where, attempt.state.conflicts, work.parent):
            raise CannotLand(why, Ending.CONFLICT)
        try:
            if not (work.users_edited or work.displaced):
                proof.require(work, loop, self.set_up_copy)
        except NoReplay:
            if self.tidy(work):
                raise FilesAltered("Files that cannot be committed keep coming back.") from None
        self.committed = work, self._commit_through_hooks(work, loop)
        if work.displaced:
            raise CannotLand(f"Files of yours are in its way: {listing(work.displaced)}.")
        if work.users_edited:
            raise CannotLand(
                f"It edits files of yours that git does not track: {listing(work.users_edited)}. "
                f"Yours are unchanged, and its versions are kept in {work.kept_in}. "
                "Take what you want from them; the next run goes on from the rest of its work."
            )
        return f"Committed as {self.committed[1].id[:9]}."

    def vet(self, work: Work) -> None:
        """Refuses work that holds what is not the task's to commit."""
        if popped := self.refs.popped_into(self.where, work.paths):
            why = f"It took the user's changes off git's stash, into {listing(popped)}."
            raise CannotLand(f"{why} Leave the stash alone.", Ending.NOT_COMMITTED)
        if marked := [
            p for p in work.unmerged if conflicts.has_markers(self.where, work.parent, p)
        ]:
            raise NeedsTurn(f"Conflict markers remain in {listing(marked)}. Resolve them.")

    def current_work(self, parent: str) -> Work:
        packages = self.search_packages(loop := self.attempt.record().load()).result()
        return Work(self.attempt, self.where, self.backup, FileHistory(loop), parent, packages)

    def save(self, work: Work, more_parents: list[str]) -> None:
        """Puts unfinished work on a branch of its own, as one commit."""
        attempt, state = self.attempt, self.attempt.state
        parents = [work.parent, *filter(None, [state.worktree.inherited, *more_parents])]
        if state.saved_on or not (work.history.changed_files(work.checkpoint) or parents[1:]):
            return
        tree = work.tree()
        if parents[1:] or self.repository.changes_between(work.parent, tree):
            message = saved_branches.message(attempt.task_file.subject(state.task), state.why)
            commit = self.repository.commit_tree(tree, parents, message, sign=False)
            branch = self.repository.keep(f"{state.task.id}-{state.loop}", commit)
            attempt.save(state._replace(saved_on=branch))
            attempt.show("Work saved", f"It is on the branch {branch}")

    def keep(self, work: Work, paths: list[str]) -> None:
        if kept := work.keep(paths):
            text = f"Not committed, and kept in {work.kept_in}: {proof.describe(work, kept)}."
            self.attempt.remark("Left out", text)

    def keep_unless_merged(self, commit: str, safe: str) -> None:
        if not self.repository.contains(safe, commit):
            branch = self.repository.keep(f"{self.attempt.task.id}-{commit[:8]}", commit)
            self.attempt.show("Work saved", f"What an earlier run left is on the branch {branch}")

    def _undo_history_changes(self, work: Work) -> None:
        """Brings back what a reset dropped, and takes out what came from another branch."""
        by_history = ancestry.by_history(work, self.refs)
        was_pulled = not self.where.contains(work.parent, by_history)
        by_files = work.parent if was_pulled else ancestry.by_files(work, self.refs)
        ancestor = by_history if by_files == work.parent else by_files
        if ancestor == work.parent:
            return
        target, tree = self.attempt.state.target, work.tree()
        merged, found = conflicts.carry_over(self.where, tree, ancestor, work.parent, target, True)
        draft.switch_files(self.where, tree, merged)
        self.reset_to(work.parent)
        self.where.set_index(merged)
        self.refs.forget_visits(self.where)
        rule = f"Leave git's history alone: the task must build on {target} as it is."
        if found.paths:
            self.attempt.save(self.attempt.state._replace(conflicts=found))
            raise NeedsTurn(conflicts.request(found))
        if merged != tree and ancestor != by_history:  # The agent may have meant those changes.
            raise NeedsTurn(
                f"{rule} These had changes from the commit {ancestor[:9]}, which were taken out: "
                f"{listing(list(self.where.changes_between(tree, merged)))}. "
                "If the task needs any of them, make them again by editing the files."
            )
        if merged != tree:
            raise FilesAltered(rule)

    def _commit_through_hooks(self, work: Work, loop: Loop) -> Commit:
        where, tree, message = self.where, work.tree(), self.attempt.commit_message(loop, False)
        if self.committed and (last := self.committed[1]).tree == tree and where.head() == last.id:
            return last
        self.reset_to(work.parent)
        output = Output()
        result = where.commit(tree, message, loop.id, loop.settings.check_timeout, output.add)
        if result.status == 128:
            raise RalphError(f"git could not commit: {output.text()[-500:]}")
        if result.problem:
            complaint = failure_excerpt(output.text()) or result.problem
            if why := running.stopped_by_sandbox(loop.settings, "A git hook", complaint):
                raise RalphError(why)
            raise NeedsTurn(f"A git hook refuses it: {complaint}")
        reading = threads.start(where.last_commit)
        changed = {change.path for change in work.history.changes_since(work.checkpoint)}
        if changed.difference(self.workspace.bookkeeping):
            raise FilesAltered("A git hook changes the files at each commit.")
        made = reading.result()
        if (made.tree, made.parents) != (tree, work.parent):  # A hook has staged what we left out.
            id = where.commit_tree(tree, [work.parent], made.message)
            where.reset(id)
            made = Commit(id, tree, work.parent, made.message)
        return made

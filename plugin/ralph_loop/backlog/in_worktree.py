"""Runs an attempt in a worktree of its own, from setting that up to removing it."""

import os
from functools import cached_property

from ralph_loop import prompts
from ralph_loop.backlog import learnings, leftovers
from ralph_loop.backlog.active_attempt import ActiveAttempt
from ralph_loop.backlog.checkout import Checkout, commit_work
from ralph_loop.backlog.errors import CannotLand, NeedsTurn, StopRun
from ralph_loop.backlog.task_file import TaskFile
from ralph_loop.core.attempts import Attempt, AttemptPhase, WorktreeState
from ralph_loop.core.backlog import Outcome
from ralph_loop.core.loop import Loop
from ralph_loop.core.settings import Settings
from ralph_loop.core.state import Ending, Stage, Status
from ralph_loop.core.text import listing
from ralph_loop.git.redirection import Redirection
from ralph_loop.git.repository import PathSet
from ralph_loop.git.worktree import Worktree
from ralph_loop.runtime import endings
from ralph_loop.store.file_history import FileHistory
from ralph_loop.system import files, paths, processes, supervisor
from ralph_loop.verify import checks, shell, watch
from ralph_loop.verify.guard import scripts
from ralph_loop.verify.output import Output, failure_excerpt

SETUP_SECONDS = 3600


class WorktreeCheckout(Checkout):
    def __init__(self, attempt: ActiveAttempt) -> None:
        self.attempt, self.run = attempt, attempt.run
        self.workspace, self.repository = attempt.workspace, attempt.repository

    @cached_property
    def worktree(self) -> Worktree:
        own = self.attempt.state.worktree
        return Worktree(self.repository, own.folder, own.branch, self.run.worktrees_lock)

    def prepare(self, base: str) -> None:
        attempt = self.attempt
        name = attempt.task_file.slug(attempt.task, self.repository.root)
        folder = os.path.join(attempt.journal.folder, "worktrees", f"{name}-{os.urandom(2).hex()}")
        own = WorktreeState(os.path.realpath(folder), f"ralph-task/{name}")
        state = Attempt(attempt.task, attempt.task_file.path, self.run.target, base, worktree=own)
        attempt.save(state)

    def set_up(self) -> None:
        state, inherited = self.attempt.state, self.attempt.state.worktree.inherited
        left = self.repository.head(state.worktree.branch)
        if left and state.outcome is not Outcome.HELD:
            self._keep_unless_merged(left, inherited or state.base)
        if state.outcome:
            return
        if inherited:
            base = self.repository.git.text("merge-base", state.base, inherited)
            self.attempt.save(state._replace(base=base))
        self.worktree.add(self.attempt.state.base)
        os.makedirs(paths.below(self.worktree.root, self.run.config.subfolder), exist_ok=True)
        if self.run.options.setup:
            self.attempt.show("Setting up", self.run.options.setup)
            if problem := self._run_setup():
                raise StopRun(Status.FAILED, problem)
        kept = self._add_untracked_bookkeeping()
        self._require_scripts()
        tracked, untracked = self.worktree.changes()
        own = state.worktree._replace(set_up=tuple(tracked))
        state = self.attempt.state._replace(kept=kept, worktree=own)
        self.attempt.save(state._replace(users_files=(*untracked, *self.worktree.ignored())))

    def adapt(self, settings: Settings) -> tuple[Settings, dict[str, str]]:
        redirection = Redirection(self.repository.root, self.worktree.root)
        variables = redirection.python_path(shell.programs(settings.check), os.environ)
        subfolder = self.run.config.check_subfolder
        commands = tuple(redirection.command(line, subfolder) for line in settings.check)
        return settings._replace(check=commands), variables

    def enter(self) -> None:
        self.worktree.take_branch(self.attempt.state.worktree.inherited or self.attempt.state.base)

    def exists(self) -> bool:
        return self.worktree.exists()

    def recover(self) -> None:
        if not self.attempt.state.outcome:
            self.on_stop()
            self.attempt.forward_edits(self.attempt.task, self.attempt.listed_task())

    def commit(self, loop: Loop) -> str:
        """Makes one commit, without the bookkeeping: two tasks' ticks would often conflict."""
        attempt, worktree, base = self.attempt, self.worktree, self.attempt.state.base
        attempt.forward_edits(attempt.task, attempt.require_task())
        attempt.save(attempt.state.committing(self._learnt()))
        failure = self._check_without_leftovers(loop)
        own = attempt.state.worktree._replace(needs_leftovers=bool(failure))
        attempt.save(attempt.state._replace(worktree=own))
        if failure:
            raise NeedsTurn(failure)
        worktree.end_any_merge()
        message = attempt.commit_message(loop)
        head = worktree.head_if_named(message, base)
        if not (head and head.parents == base and worktree.branch() == worktree.name):
            worktree.uncommit_all(base)
        return commit_work(worktree, base, self._leave(), message, loop)

    def build_landing(self, onto: str, loop: Loop) -> None:
        attempt, base, target = self.attempt, self.attempt.state.base, self.attempt.state.target
        if loop.stage is Stage.MERGE and not os.path.exists(attempt.record().change_file):
            endings.save_change(attempt.record(), loop)  # The files are as the agent left them.
        attempt.save(attempt.state.rebasing())
        try:
            if conflicts := self.worktree.rebase(base, onto):
                why = f"It conflicts with {target} in {listing(conflicts)}."
                raise CannotLand(why, Ending.CONFLICT)
            self._commit_bookkeeping(loop)
            commit = self.worktree.head()
            failure = self._failing_check(loop) if onto != base else ""
            if failure and self.run.options.setup:  # What landed meanwhile may need more installed.
                self._run_setup()
                failure = self._failing_check(loop)
            if failure:
                raise CannotLand(f"On top of {target}, {failure}", Ending.CONFLICT)
        finally:
            self.on_stop()
        attempt.save(attempt.state.ready_to_land(commit, onto))

    def on_stop(self) -> None:
        """Puts the worktree back as the agent left it."""
        state = self.attempt.state
        if state.phase is AttemptPhase.SET_ASIDE:
            leftovers.put_back(self.worktree.root, state.worktree.aside)
        elif state.phase is AttemptPhase.REBASING and self.exists():
            self.worktree.return_to_branch(PathSet(state.users_files))
        else:
            return
        self.attempt.save(state.enter(AttemptPhase.WORKING))

    def close(self) -> None:
        attempt, worktree, state = self.attempt, self.worktree, self.attempt.state
        proven = state.outcome in (Outcome.HELD, Outcome.PROPOSED)
        attempt.journal.hold(worktree.name, attempt.digest if proven else None)
        if proven and not state.pull.published and self.repository.has_branch(worktree.name):
            attempt.save(state._replace(saved_on=worktree.name))
        elif not proven and state.outcome is not Outcome.DONE:
            self._save_work()
            attempt.add_learnings(self.repository.root)
        needed = state.worktree.needs_leftovers
        if self.exists() and (needed or worktree.has_nested_work(state.base, self._leave())):
            worktree.detach()
            why = "holds work that no branch can keep, in ignored files or in a submodule"
            attempt.show("Worktree kept", f"{worktree.root} {why}.", "warning")
        else:
            worktree.remove()
        if attempt.state.saved_on != worktree.name:
            worktree.delete_branch()

    def abandon(self) -> None:
        if self.attempt.state.loop:
            self.close()
        else:
            supervisor.sweep(self.worktree.root)
            self.worktree.remove()

    def _run_setup(self) -> str:
        """Runs --setup. Returns how it failed, or nothing."""
        command, root, output = self.run.options.setup, self.worktree.root, Output()
        folder = paths.below(root, self.run.options.setup_subfolder)
        task, project = self.attempt.task.id, self.repository.root
        variables = {"RALPH_LOOP_TASK_ID": task, "RALPH_LOOP_PROJECT": project}
        result = processes.run(
            command, folder, SETUP_SECONDS, variables=variables, marker=root, on_stdout=output.add
        )
        if not result.problem:
            return ""
        return f"--setup `{command}` {result.problem}.\n{failure_excerpt(output.text())}".strip()

    def _add_untracked_bookkeeping(self) -> dict[str, str]:
        """Lets the agent read the task file and the learnings. Returns the learnings' text."""
        workspace, kept = self.workspace, {}
        for name in (n for n in (workspace.file, workspace.progress) if n and n[:3] != "../"):
            if not os.path.lexists(path := os.path.join(self.worktree.root, name)):
                os.makedirs(os.path.dirname(path), exist_ok=True)
                files.replace_text(path, workspace.exact_text(name) or "", durable=False)
            if name == workspace.progress:
                kept[name] = files.read_or_empty(path)
        return kept

    def _require_scripts(self) -> None:
        """Stops the run if the worktree lacks a check's script, since no turn could fix that."""
        root, config = self.repository.root, self.run.config
        commands = shell.from_root(config.settings.check, config.check_subfolder)
        redirection = Redirection(root, self.worktree.root)
        for name in scripts.run_by(commands, root, lambda path: files.read_text(f"{root}/{path}")):
            if redirection.lacks(name) and not self.repository.is_ignored(name):
                why = f"A check runs {name}, which is not committed, so no worktree has it."
                raise StopRun(Status.FAILED, f"{why} Commit it, or have --setup make it.")

    def _failing_check(self, loop: Loop) -> str:
        failure = checks.run_all(loop, FileHistory(loop)).failure
        return failure.detail if failure else ""

    def _check_without_leftovers(self, loop: Loop) -> str:
        """Says how the checks fail without the files that no commit holds. Empty if they pass."""
        history, state = FileHistory(loop), self.attempt.state
        made, changed = leftovers.find(self.worktree, history, PathSet(state.users_files))
        changed = [path for path in changed if path not in self.workspace.bookkeeping]
        if not (aside := made + changed):
            return ""
        self.attempt.save(state.setting_aside(tuple(aside)))
        try:
            leftovers.put_aside(made, changed, history)
            failure = self._failing_check(loop)
        finally:
            self.on_stop()
        if not failure:
            self.attempt.show("Not committed", f"The checks pass without these: {listing(aside)}")
        return failure and prompts.render("leftovers", paths=listing(aside), failure=failure)

    def _commit_bookkeeping(self, loop: Loop) -> None:
        """Adds the tick and the learnings. A file that is untracked or edited gets them later."""
        worktree, file, progress = self.worktree, self.workspace.file, self.workspace.progress
        wanted = filter(None, [file, progress if self.attempt.state.worktree.learnt else ""])
        with self.run.checkout_lock:
            names = [name for name in wanted if self.repository.is_committed(name)]
        if file in names:
            TaskFile(os.path.join(worktree.root, file)).tick(self.attempt.task.key)
        if progress in names:
            self.attempt.add_learnings(worktree.root)
        if names:
            worktree.git.run("add", "--update", "--", *names)
            worktree.amend(loop.id)

    def _leave(self) -> PathSet:
        """Lists what stays out of commits: bookkeeping, reports, and what only --setup changed."""
        state, as_set_up = self.attempt.state, set(self.attempt.state.worktree.set_up)
        history = FileHistory(self.attempt.record().load())
        for path in history.changed_files() if as_set_up else ():
            as_set_up -= {each for each in as_set_up if f"{path}/".startswith(f"{each}/")}
        reports = watch.reports(history)
        return PathSet([*state.users_files, *as_set_up, *reports, *self.workspace.bookkeeping])

    def _learnt(self) -> str:
        """Returns what the agent has added to its copy of the learnings."""
        name, state = self.workspace.progress, self.attempt.state
        if name not in state.kept:
            return ""
        now = files.read_or_empty(os.path.join(self.worktree.root, name))
        earlier, new = state.worktree.learnt, learnings.added(state.kept[name], now)
        return new if earlier in new else f"{earlier}\n{new}".strip()

    def _save_work(self) -> None:
        attempt, worktree, state = self.attempt, self.worktree, self.attempt.state
        if state.saved_on:
            return
        if not self.exists():
            self._keep_unless_merged(self.repository.head(worktree.name) or state.base, state.base)
            return
        self.on_stop()
        leave, name, branch = self._leave(), f"{state.task.id}-{state.loop}", ""
        if worktree.changed_except(leave):
            message = f"{state.task.id}: unfinished work\n\n{state.why}\n"
            branch = worktree.save(name, message, state.base, leave)
        elif worktree.head() != state.base:
            branch = worktree.keep(name, worktree.head())
        own = state.worktree._replace(learnt=self._learnt())
        attempt.save(attempt.state._replace(saved_on=branch, worktree=own))
        if branch:
            attempt.show("Work saved", f"It is on the branch {branch}")

    def _keep_unless_merged(self, commit: str, safe: str) -> None:
        if not self.repository.contains(safe, commit):
            branch = self.repository.keep(f"{self.attempt.task.id}-{commit[:8]}", commit)
            self.attempt.show("Work saved", f"What an earlier run left is on the branch {branch}")

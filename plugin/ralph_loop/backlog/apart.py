"""An attempt in a worktree of its own, from setting that up to removing it."""

import os
import re
from abc import abstractmethod
from typing import Any

from ralph_loop import prompts
from ralph_loop.backlog import learnings, leftovers
from ralph_loop.backlog.control import Stop
from ralph_loop.backlog.sites import Site, Wanted, wording
from ralph_loop.core.backlog import Outcome
from ralph_loop.core.events import Event, FollowUp
from ralph_loop.core.settings import Settings
from ralph_loop.core.state import Loop, Status
from ralph_loop.core.text import listing
from ralph_loop.git import fingerprint
from ralph_loop.git.redirection import Redirection
from ralph_loop.git.repository import Paths
from ralph_loop.git.worktree import Worktree
from ralph_loop.runtime import engine
from ralph_loop.store.journal import Attempt
from ralph_loop.system import files, processes, supervisor
from ralph_loop.system.supervised import Process
from ralph_loop.verify import checks, shell
from ralph_loop.verify.guard import scripts
from ralph_loop.verify.output import Output, failure_excerpt

SETUP_SECONDS = 3600


class Apart(Site):
    @property
    def worktree(self) -> Worktree:
        attempt = self.attempt
        return Worktree(self.repository, attempt.worktree, attempt.branch, self.shared.checkout)

    @abstractmethod
    def tip(self, wanted: Wanted) -> str:
        """The target's newest commit."""

    def prepare(self, earlier: Attempt | None) -> None:
        name = self.task_file.slug(self.task, self.repository.root)
        folder = os.path.join(self.journal.folder, "worktrees", f"{name}-{os.urandom(2).hex()}")
        attempt = Attempt(self.task, self.task_file.path, self.shared.target, self.tip(self.going))
        attempt = attempt._replace(worktree=os.path.realpath(folder), branch=f"ralph-task/{name}")
        self.journal.put(self.task.key, attempt)
        self.look_back(earlier)
        inherited, outcome = self.attempt.inherited, self.attempt.outcome
        if (left := self.repository.head(attempt.branch)) and outcome is not Outcome.HELD:
            self._keep_unless_within(left, inherited or attempt.base)
        if not outcome:
            if inherited:
                self.note(base=self.repository.git.text("merge-base", attempt.base, inherited))
            self.worktree.add(self.attempt.base)
            self._furnish()

    def look_back(self, earlier: Attempt | None) -> None:
        """Finds proven work of an earlier run, which need not be paid for again."""
        if self.was_held():
            self.note(inherited=self.repository.head(self.attempt.branch))

    def was_held(self) -> bool:
        return self.journal.entries.held.get(self.attempt.branch) == self._digest()

    def going(self) -> bool:
        """`wanted`, for where there is no loop to ask."""
        return not self.shared.control.at_once

    def traits(self) -> dict[str, Any]:
        programs = shell.programs(self.shared.terms.settings.check)
        environment = self._redirection().python_path(programs, os.environ)
        return {"worktree": self.attempt.worktree, "environment": environment}

    def fit(self, settings: Settings) -> Settings:
        return settings._replace(check=tuple(map(self._redirection().command, settings.check)))

    def enter(self, loop: str) -> None:
        self.worktree.take_branch(self.attempt.inherited or self.attempt.base)
        super().enter(loop)

    def reason_to_drop(self) -> str:
        gone = not (self.attempt.outcome or self.worktree.exists())
        return super().reason_to_drop() or "Its worktree is gone." * gone

    def rest(self) -> None:
        attempt = self.attempt
        if attempt.aside:
            leftovers.put_back(attempt.worktree, attempt.aside)
        if attempt.detached and self.worktree.exists():
            self.worktree.return_to_branch(Paths(attempt.users_files))
        self.note(detached=False, aside=())

    def commit_all(self, loop: Loop, wanted: Wanted) -> Event:
        """One commit, without the bookkeeping: two tasks' ticks would often be in conflict."""
        self.pass_on_edits(self.task, self.require_task())
        self.note(learnt=self._learnt(), published=False)
        worktree, base = self.worktree, self.attempt.base
        reliance = self._reliance_on_leftovers(loop, wanted)
        self.note(needs_leftovers=bool(reliance))
        if reliance:
            return self.report(FollowUp, loop, reliance)
        worktree.end_any_merge()
        own = worktree.tip_if_named(self.message(loop), base)
        if not (own and own.parents == base and worktree.branch() == worktree.name):
            worktree.uncommit_all(base)
        return self.commit(worktree, self._leave(), loop, wanted)

    def failing_check(self, loop: Loop, wanted: Wanted) -> str:
        results = checks.run_all(loop, wanted, loop.settings.check, loop.folder, {})
        return "".join(result.report() for result in results if result.problem)

    def finish(self) -> None:
        attempt, worktree = self.attempt, self.worktree
        proven = attempt.outcome in (Outcome.HELD, Outcome.PROPOSED)
        self.journal.hold(attempt.branch, self._digest() if proven else None)
        if proven and not attempt.published:
            self.note(saved_on=attempt.branch * self.repository.has_branch(attempt.branch))
        elif not proven and attempt.outcome is not Outcome.DONE:
            self._save()
            self.add_learnings(self.repository.root)
        self._clear_away()
        if self.attempt.saved_on != worktree.name:
            worktree.delete_branch()

    def abandon(self) -> None:
        if self.attempt.loop:
            self.finish()
        else:
            supervisor.sweep(self.attempt.worktree)
            self.worktree.remove()

    def set_up(self, wanted: Wanted) -> str:
        """Runs --setup. Returns how it failed, or nothing."""
        command, folder, output = self.shared.shape.setup, self.attempt.worktree, Output()
        variables = {"RALPH_LOOP_TASK_ID": self.task.id, "RALPH_LOOP_PROJECT": self.repository.root}
        process = Process(command, folder, variables, marker=folder)
        problem = processes.follow(process, output.take, wanted, SETUP_SECONDS)
        return (
            problem and f"--setup `{command}` {problem}.\n{failure_excerpt(output.text())}".strip()
        )

    def add_learnings(self, root: str) -> None:
        if self.attempt.learnt:
            with self.shared.checkout:
                learnings.append(os.path.join(root, self.workspace.progress), self.attempt.learnt)

    def _reliance_on_leftovers(self, loop: Loop, wanted: Wanted) -> str:
        snapshot, attempt = engine.snapshot_of(self.record(), loop), self.attempt
        made, changed = leftovers.find(self.worktree, snapshot, Paths(attempt.users_files))
        changed = [path for path in changed if path not in self.workspace.bookkeeping]
        if not (paths := made + changed):
            return ""
        self.note(aside=tuple(paths))
        try:
            leftovers.put_aside(attempt.worktree, made, changed, snapshot)
            failure = self.failing_check(loop, wanted)
        finally:
            self.rest()
        if not failure:
            self.tell("Not committed", f"The checks pass without these: {listing(paths)}")
        return failure and prompts.render("leftovers", paths=listing(paths), failure=failure)

    def _furnish(self) -> None:
        """Runs --setup, and notes what was there before the agent came."""
        worktree, workspace, kept = self.worktree, self.workspace, {}
        if self.shared.shape.setup:
            self.tell("Setting up", self.shared.shape.setup)
            if problem := self.set_up(self.going):
                raise Stop(Status.FAILED, problem)
        for name in filter(_is_inside, [workspace.file, workspace.progress]):
            path = os.path.join(worktree.root, name)
            if not os.path.lexists(path):  # it is untracked, and the agent may want to read it
                os.makedirs(os.path.dirname(path), exist_ok=True)
                files.replace_text(path, workspace.exact_text(name) or "", durable=False)
            if name == workspace.progress:
                kept[name] = files.read_or_empty(path)
        self._require_scripts()
        tracked, untracked = worktree.changes()
        set_up = {path: self._describe(path) for path in tracked}
        self.note(users_files=(*untracked, *worktree.ignored()), set_up=set_up, kept=kept)

    def _require_scripts(self) -> None:
        """No turn could make a check pass whose own script is not there."""
        root, checks = self.repository.root, self.shared.terms.settings.check
        for name in scripts.run_by(checks, root, lambda path: files.read_text(f"{root}/{path}")):
            if self._redirection().lacks(name) and not self.repository.is_ignored(name):
                why = f"A check runs {name}, which is not committed, so no worktree has it."
                raise Stop(Status.FAILED, f"{why} Commit it, or have --setup make it.")

    def _leave(self) -> Paths:
        attempt = self.attempt
        as_set_up = [path for path, was in attempt.set_up.items() if self._describe(path) == was]
        return Paths([*attempt.users_files, *as_set_up, *self.workspace.bookkeeping])

    def _describe(self, path: str) -> str:
        return fingerprint.describe(os.path.join(self.attempt.worktree, path), 1 << 26)[0]

    def _learnt(self) -> str:
        """What the agent has added to its copy of the learnings."""
        name, attempt = self.workspace.progress, self.attempt
        if name not in attempt.kept:
            return ""
        now = files.read_or_empty(os.path.join(attempt.worktree, name))
        new = learnings.added(attempt.kept[name], now)
        return new if attempt.learnt in new else f"{attempt.learnt}\n{new}".strip()

    def _save(self) -> None:
        attempt, worktree = self.attempt, self.worktree
        if attempt.saved_on:
            return
        if not worktree.exists():
            self._keep_unless_within(
                self.repository.head(attempt.branch) or attempt.base, attempt.base
            )
            return
        self.rest()
        leave = self._leave()
        changed = worktree.changed_but(leave)
        if changed or worktree.head() != attempt.base:
            message = f"{self.task.id}: unfinished work\n\n{attempt.why}\n"
            name = f"{self.task.id}-{attempt.loop}"
            branch = (
                worktree.save(name, message, attempt.base, leave)
                if changed
                else worktree.keep(name, worktree.head())
            )
            self.note(saved_on=branch)
            self.tell("Work saved", f"It is on the branch {branch}")
        self.note(learnt=self._learnt())

    def _keep_unless_within(self, commit: str, safe: str) -> None:
        if not self.repository.contains(safe, commit):
            branch = self.repository.keep(f"{self.task.id}-{commit[:8]}", commit)
            self.tell("Work saved", f"What an earlier run left is on the branch {branch}")

    def _clear_away(self) -> None:
        attempt, worktree = self.attempt, self.worktree
        if worktree.exists() and (
            attempt.needs_leftovers or worktree.has_nested_work(attempt.base, self._leave())
        ):
            worktree.detach()
            why = "holds work that no branch can keep, in ignored files or in a submodule"
            self.tell("Worktree kept", f"{worktree.root} {why}.", "warning")
        else:
            worktree.remove()

    def _redirection(self) -> Redirection:
        return Redirection(self.repository.root, self.attempt.worktree)

    def _digest(self) -> str:
        return files.digest(wording(self.task).encode(errors="replace"))


def _is_inside(name: str) -> bool:
    return bool(name) and not re.match(r"\.\./", name)

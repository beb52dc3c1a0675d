"""Runs an attempt in one of the run's worktrees, apart from the user's files."""

import os

from ralph_loop.backlog import learnings, local_files
from ralph_loop.backlog.active_attempt import ActiveAttempt
from ralph_loop.backlog.checkout import Checkout
from ralph_loop.backlog.errors import CannotLand, NeedsTurn, StopRun
from ralph_loop.backlog.work import Work
from ralph_loop.core.attempts import AttemptPhase
from ralph_loop.core.backlog import Outcome
from ralph_loop.core.loop import Loop
from ralph_loop.core.settings import Settings
from ralph_loop.core.state import Ending, Status
from ralph_loop.core.text import listing
from ralph_loop.git import confinement
from ralph_loop.git.checkpoints import FILE_BYTES
from ralph_loop.git.draft import Draft
from ralph_loop.git.redirection import Redirection
from ralph_loop.git.repository import Uncommitted
from ralph_loop.git.runner import GitError
from ralph_loop.git.worktree import Worktree
from ralph_loop.system import files, paths, processes, supervisor, threads
from ralph_loop.verify import checks, running, shell
from ralph_loop.verify.guard import kinds
from ralph_loop.verify.output import Output, failure_excerpt

SETUP_SECONDS = 3600


class WorktreeCheckout(Checkout):
    where: Worktree

    def __init__(self, attempt: ActiveAttempt) -> None:
        super().__init__(attempt)
        self.set_up_copy = self._run_setup if self.run.options.setup else None
        if left := attempt.journal.attempt(attempt.task.key):
            self.where = self.run.slots.at(left.worktree.folder)

    @property
    def branch(self) -> str:
        return self.attempt.state.worktree.branch

    def prepare(self, base: str) -> None:
        self.where, state = self.run.slots.take(), self.attempt.new_state(base)
        self.attempt.save(state._replace(worktree=state.worktree._replace(folder=self.where.root)))

    def set_up(self) -> None:
        super().set_up()
        if self.attempt.state.outcome:
            return
        worktree, progress = self.where, self.workspace.progress
        local = threads.start(self._uncommitted_in_checkout)
        try:
            worktree.start_from(self.attempt.state.base)
        except GitError as error:  # Some filters, such as git-crypt's, work only in the checkout.
            why = f"The files cannot be checked out in a worktree. {error}\nWork with --in-place."
            raise StopRun(Status.FAILED, why) from None
        names = self.run.slots.fill(worktree, local.result())
        os.makedirs(paths.below(worktree.root, self.run.config.subfolder), exist_ok=True)
        if self.run.options.setup:
            self.attempt.show("Setting up", self.run.options.setup)
            if problem := self._run_setup(worktree.root):
                raise StopRun(Status.FAILED, problem)
            names = local_files.entries(worktree.uncommitted())
        users = self.back_up(names)
        kept = {progress: files.read_or_empty(f"{worktree.root}/{progress}")} if progress else {}
        self.attempt.save(self.attempt.state._replace(kept=kept, users_files=users))

    def adapt(self, settings: Settings) -> tuple[Settings, dict[str, str]]:
        redirection = Redirection(self.repository.root, self.where.root)
        variables = redirection.environment(os.environ)
        variables |= redirection.python_path(shell.programs(settings.check), os.environ)
        subfolder = self.run.config.check_subfolder
        commands = tuple(redirection.command(line, subfolder) for line in settings.check)
        found = tuple(redirection.command(line, subfolder) for line in settings.found_tests)
        return settings._replace(check=commands, found_tests=found), variables

    def enter(self) -> None:
        """Inherited work stays safe on the task's branch until its new commit is made."""
        inherited = self.attempt.state.worktree.inherited
        commit = inherited or self.attempt.state.base
        with self.run.slots.lock:  # git refuses if the user has it checked out.
            self.repository.edit_ref("branch", "--force", "--no-track", self.branch, commit)
        if not inherited:
            self.where.attach(self.branch)
        super().enter()

    def exists(self) -> bool:
        return self.where.exists()

    def recover(self) -> None:
        self.on_stop()
        super().recover()
        if not self.attempt.state.outcome:
            self.attempt.forward_edits(self.attempt.task, self.attempt.listed_task())

    def before_commit(self) -> bool:
        attempt = self.attempt
        self.run.look_at_target()
        attempt.forward_edits(attempt.task, attempt.require_task())
        attempt.save(attempt.state.committing(self._learnt()))
        return False

    def vet(self, work: Work) -> None:
        super().vet(work)
        if tied := [path for path in work.paths if self._names_worktree(path)]:
            raise NeedsTurn(
                f"These hold the path {self.where.root}, which is removed after the run: "
                f"{listing(tied)}. Use relative paths."
            )

    def parent(self) -> str:
        return self.attempt.state.base

    def reset_to(self, parent: str) -> None:
        if self.where.unfinished() or self.where.position() != (parent, self.branch):
            self.where.attach(self.branch)
            self.where.reset(parent)

    def tidy(self, work: Work) -> bool:
        self.keep(work, work.extras)
        work.put_back(work.extras, self.where.root)
        had_any, work.extras = bool(work.extras), []
        return had_any

    def build_landing(self, onto: str, loop: Loop) -> None:
        assert self.committed
        attempt, (work, made) = self.attempt, self.committed
        names = threads.start(self._committed_bookkeeping)
        with Draft(self.where, made.tree if onto == work.parent else onto) as draft:
            if onto != work.parent and (clash := draft.merge(work.parent, made.id, ("", ""))):
                attempt.save(attempt.state.conflicting())
                why = f"It conflicts with {attempt.state.target} in {listing(clash)}."
                raise CannotLand(why, Ending.CONFLICT)
            self._add_bookkeeping(draft, names.result())
            tree = draft.write()
        commit = self.repository.commit_tree(tree, [onto], attempt.landing_message(made))
        if onto != work.parent:
            self._check_again(commit, work, loop)
        attempt.save(attempt.state.ready_to_land(commit, onto))

    def on_stop(self) -> None:
        """Puts the worktree back as the agent left it, but never on the user's branch."""
        state = self.attempt.state
        if self.exists() and self.where.branch() == state.target:
            self.where.edit_ref("update-ref", f"refs/heads/{self.branch}", "HEAD")
            self.where.attach(self.branch)
        if state.phase is AttemptPhase.SET_ASIDE:
            self._bring_back(state.worktree.aside)
        elif state.phase is AttemptPhase.REBASING and self.exists():
            self.where.check_out(f"refs/heads/{self.branch}")
            self.where.attach(self.branch)
        else:
            return
        self.attempt.save(state.enter(AttemptPhase.WORKING))

    def close(self) -> None:
        attempt, state = self.attempt, self.attempt.state
        attempt.journal.hold(self.branch, attempt.digest if state.is_proven else None)
        published = state.pull.published and state.outcome is not Outcome.CONFLICT
        if state.is_proven and not published and self.repository.has_branch(self.branch):
            attempt.save(state._replace(saved_on=self.branch))
        if state.loop and self.exists():
            self._keep_work()
        elif state.loop and not (state.is_proven or state.outcome is Outcome.DONE):
            self.keep_unless_merged(self.repository.head(self.branch) or state.base, state.base)
        if self.exists():
            self.where.detach(state.commit or state.base)  # The next task may well start there.
        if attempt.state.saved_on != self.branch:
            with self.run.slots.lock:
                # `git branch -d` replaces .git/config, which lifts its seal for the other tasks.
                git, ref = self.repository.git, f"refs/heads/{self.branch}"
                if not git.ask("for-each-ref", "--format=%(worktreepath)", ref):
                    git.ask("update-ref", "-d", ref)

    def abandon(self) -> None:
        supervisor.sweep(self.where.root)
        super().abandon()

    def release(self) -> None:
        self.run.slots.release(self.where)

    def _uncommitted_in_checkout(self) -> Uncommitted:
        with self.run.checkout_lock:
            return self.repository.uncommitted()

    def _keep_work(self) -> None:
        attempt, state = self.attempt, self.attempt.state
        landed = state.outcome is Outcome.DONE
        finished = landed or state.is_proven
        work = self.committed[0] if finished and self.committed else self.current_work(state.base)
        if not finished:
            self.save(work, [])
            attempt.save(attempt.state.with_learnt(self._learnt()))
            attempt.add_learnings(self.repository.root)
        self.keep(work, [path for path in work.extras if not (landed and kinds.is_in_built(path))])
        work.put_back(set(work.patched).intersection(work.extras), self.where.root)
        if landed and work.untracked:  # The fast-forward took these out of the checkout.
            with self.run.checkout_lock, Draft(self.repository, work.parent) as draft:
                gone = [p for p in work.untracked if not os.path.lexists(self.workspace.path(p))]
                draft.check_out(gone, self.repository.root)
        if landed and (locks := [*work.installs, *work.submodules]):
            self.run.slots.note_install(self.where)
            text = f"It changed {listing(locks)}. Install the dependencies again in your checkout."
            attempt.remark("Install again", text)

    def _names_worktree(self, name: str) -> bool:
        if os.path.islink(path := os.path.join(self.where.root, name)):
            return self.where.root in os.readlink(path)
        is_small = os.path.isfile(path) and os.path.getsize(path) <= FILE_BYTES
        return (
            is_small and self.where.root in (text := files.read_or_empty(path)) and "\0" not in text
        )

    def _check_again(self, commit: str, work: Work, loop: Loop) -> None:
        """Runs the checks on the very commit that is to land."""
        self.tidy(work)
        self.attempt.save(self.attempt.state.rebasing())
        try:
            self.where.check_out(commit)
            self.run.slots.share_dependencies(self.where)
            failure = self._failing_check(loop, work)
            if failure and self.run.options.setup:  # What landed meanwhile may need more installed.
                self._run_setup(self.where.root)
                failure = self._failing_check(loop, work)
        finally:
            self.on_stop()
        if failure:
            why = f"On top of {self.attempt.state.target}, {failure}"
            raise CannotLand(why, Ending.CONFLICT)

    def _failing_check(self, loop: Loop, work: Work) -> str:
        work.history.checkpoints.take()  # What we have just written is no check's doing.
        failure = checks.run_all(loop, work.history).failure
        return failure.detail if failure else ""

    def _run_setup(self, root: str) -> str:
        """Runs --setup. Returns how it failed, or nothing."""
        command, output, project = self.run.options.setup, Output(), self.repository.root
        settings = self.run.config.settings
        folder = paths.below(root, self.run.options.setup_subfolder)
        variables = Redirection(project, root).environment(os.environ)
        variables |= {"RALPH_LOOP_TASK_ID": self.attempt.task.id, "RALPH_LOOP_PROJECT": project}
        result = processes.run(
            command, folder, SETUP_SECONDS, variables=variables, marker=self.where.root,
            on_stdout=output.add, confinement=confinement.for_folder(settings, root, project),
        )  # fmt: skip
        if not result.problem:
            return ""
        note = running.stopped_by_sandbox(settings, "It", text := failure_excerpt(output.text()))
        return f"--setup `{command}` {result.problem}.\n{text}\n{note}".strip()

    def _committed_bookkeeping(self) -> list[str]:
        """Lists the files of ours that the commit updates. An untracked or edited one waits."""
        progress = self.workspace.progress if self.attempt.state.worktree.learnt else ""
        with self.run.checkout_lock:
            wanted = filter(None, [self.workspace.file, progress])
            return [name for name in wanted if self.repository.is_committed(name)]

    def _add_bookkeeping(self, draft: Draft, names: list[str]) -> None:
        """Adds the tick and the learnings, as far as their files are among `names`."""
        file, progress = self.workspace.file, self.workspace.progress
        draft.check_out(names, draft.folder)
        if file in names:
            self.workspace.task_file.copied_to(os.path.join(draft.folder, file)).tick(
                self.attempt.task.key
            )
        if progress in names:
            self.attempt.add_learnings(draft.folder)
        draft.add(names, draft.folder)

    def _learnt(self) -> str:
        """Returns what the agent has added to its copy of the learnings."""
        name, state = self.workspace.progress, self.attempt.state
        if name not in state.kept:
            return ""
        now = files.read_or_empty(os.path.join(self.where.root, name))
        earlier, new = state.worktree.learnt, learnings.added(state.kept[name], now)
        return new if earlier in new else f"{earlier}\n{new}".strip()

    def _bring_back(self, names: tuple[str, ...]) -> None:
        """Returns the files that an earlier version had moved out when it was killed."""
        aside = f"{self.where.root}.aside"
        for number, name in enumerate(names):
            if os.path.lexists(kept := os.path.join(aside, str(number))):
                files.remove_tree(path := os.path.join(self.where.root, name))
                os.renames(kept, path)
        files.remove_tree(aside)

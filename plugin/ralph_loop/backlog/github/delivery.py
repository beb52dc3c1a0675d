"""Lands an attempt's work through a pull request."""

import glob
import os
from contextlib import suppress

from ralph_loop.backlog.active_attempt import ActiveAttempt
from ralph_loop.backlog.checkout import Checkout
from ralph_loop.backlog.delivery import mark_done
from ralph_loop.backlog.errors import CannotLand, NeedsTurn
from ralph_loop.backlog.github import ci, pulls, remote, rules
from ralph_loop.backlog.github.api import CallFailed, Json, Network
from ralph_loop.backlog.task_file import GITHUB
from ralph_loop.core.attempts import Attempt, PullRequestState
from ralph_loop.core.backlog import Outcome
from ralph_loop.core.loop import Loop
from ralph_loop.core.state import Ending, Stage, StageResult
from ralph_loop.core.text import listing
from ralph_loop.system import files


class PullRequestDelivery:
    def __init__(self, attempt: ActiveAttempt, checkout: Checkout) -> None:
        self.attempt, self.checkout, self.repository = attempt, checkout, attempt.repository
        self.target = attempt.run.target
        self.network = Network(self.repository.root, unattended=True)

    @property
    def pull(self) -> PullRequestState:
        return self.attempt.state.pull

    def tip(self) -> str:
        return self._fetch(self.target)

    def find_earlier_work(self, earlier: Attempt | None) -> None:
        """Finds the task's pull request by its branch, whose name is the same in every run."""
        attempt, network, branch = self.attempt, self.network, self.attempt.state.worktree.branch
        if earlier:
            self._save(earlier.pull._replace(published=False))
            attempt.inherit_held_work()
            return
        there = remote.head_of(network, branch) and self._fetch(branch)
        self._save(PullRequestState(pushed=(there,)))
        pull = pulls.latest(network, branch)
        found = self.pull._replace(number=pull["number"]) if pull else self.pull
        if pull and pull["merged_at"]:
            if attempt.was_held() and not self._marked_by_merge(pull):  # A person has merged it.
                self._save(found)
                mark_done(attempt, self)
        elif not (pull and there):
            attempt.inherit_held_work()
        elif why := pulls.obstacle(pull, self.target):
            attempt.save(attempt.state._replace(pull=found).decided(Outcome.HELD, why))
        else:
            attempt.save(attempt.state._replace(pull=found).inheriting(there))
            stays_open = Stage.MERGE not in attempt.run.options.stages
            if stays_open and not any(check.failed for check in ci.checks_of(network, there)):
                state = attempt.state._replace(pull=found._replace(published=True))
                attempt.save(state.decided(Outcome.PROPOSED))

    def run_ci(self, loop: Loop) -> StageResult:
        checks = self._publish(self.tip(), loop)
        if any(check.failed for check in checks):
            raise NeedsTurn(ci.failure_report(self.network, checks))
        names = listing([check.name for check in checks])
        found = f"CI passed: {names}." if checks else "The repository has no CI for it."
        return StageResult(Stage.CI, f"{found} Pull request #{self.pull.number}.", bool(checks))

    def try_to_land(self, loop: Loop) -> bool:
        network, state, number = self.network, self.attempt.state, self.pull.number
        pull = pulls.await_mergeability(network, number, state.commit)
        if self._holds_our_work(pull):
            return True
        self._require_open(pull)
        wanted = rules.of_branch(network, self.target)
        queued = wanted.queued
        tip = self.tip()
        if tip != state.onto and not (queued and pull["mergeable"]):  # A queue tests the result.
            checks = self._publish(tip, loop)
            if any(check.failed for check in checks):
                failure = ci.failure_report(network, checks)
                raise CannotLand(f"On top of {self.target}, {failure}", Ending.CONFLICT)
            return False
        try:
            pulls.merge(network, pull, state.commit, self.attempt.commit_message(loop), wanted)
        except CannotLand:
            if self.tip() == state.onto:
                raise
            if queued and pulls.await_mergeability(network, number, state.commit)["mergeable"]:
                raise
            return False
        return self.has_landed()

    def has_landed(self) -> bool:
        number = self.pull.number
        return bool(number) and self._holds_our_work(self.network.get(f"pulls/{number}"))

    def after_landing(self) -> str:
        attempt, network, number = self.attempt, self.network, self.pull.number
        pull = network.get(f"pulls/{number}")
        attempt.save(state := attempt.state._replace(commit=pull["merge_commit_sha"] or ""))
        if state.file == GITHUB:
            pulls.close_issue(network, attempt.task.id, number)
        with suppress(CallFailed):  # GitHub may have deleted the branch itself.
            remote.push(network, state.worktree.branch, "", expected=pull["head"]["sha"])
        tip = self.tip()
        with attempt.run.checkout_lock:
            if attempt.run.on_target() and (why := remote.pull_to(self.repository, tip)):
                attempt.show("Not pulled", why, "warning")
        return f"Pull request #{number} was merged as {state.commit[:9]}."

    def _save(self, pull: PullRequestState) -> None:
        self.attempt.save(self.attempt.state._replace(pull=pull))

    def _holds_our_work(self, pull: Json) -> bool:
        """Says whether it is merged, and as we last pushed it. A person may have been quicker."""
        ours = self.pull.published and pull["head"]["sha"] == self.pull.pushed[-1]
        return bool(pull["merged"] and ours and pull["base"]["ref"] == self.target)

    def _require_open(self, pull: Json) -> None:
        if why := pulls.obstacle(pull, self.target):
            self._save(self.pull._replace(published=False))  # Its local branch is then kept.
            raise CannotLand(why)

    def _marked_by_merge(self, pull: Json) -> bool:
        """Says whether the merge marked the task done. If so, someone has reopened the task."""
        if self.attempt.state.file == GITHUB:
            return bool(pull["base"]["ref"] == self.network.about["default_branch"])
        return self.repository.is_committed(self.attempt.workspace.file)

    def _publish(self, onto: str, loop: Loop) -> list[ci.Check]:
        """Pushes the work, on top of `onto`, and waits for its CI."""
        attempt, network, number = self.attempt, self.network, self.pull.number
        if number:
            self._require_open(network.get(f"pulls/{number}"))
        self.checkout.build_landing(onto, loop)
        self._push()
        state, title = attempt.state, attempt.task_file.subject(attempt.task)
        body = pulls.body(loop, attempt.task_file.closing(attempt.task))
        branch, folder = state.worktree.branch, glob.escape(state.worktree.folder)
        pull = pulls.open_or_update(network, number, branch, self.target, title, body)
        if pull["number"] != number:
            attempt.show("Pull request", pull["html_url"])
        self._save(self.pull._replace(number=pull["number"], published=True))
        required = rules.of_branch(network, self.target).required_checks
        workflows = glob.glob(os.path.join(folder, ".github/workflows/*.y*ml"))
        expected = any(map(ci.runs_on_pull_requests, map(files.read_or_empty, workflows)))
        expected = expected or ci.has_outside_service(network, onto)
        timeout = loop.settings.check_timeout or ci.MOST_SECONDS
        return ci.await_checks(network, state.commit, required, expected, timeout)

    def _push(self) -> None:
        state, git = self.attempt.state, self.repository.git
        branch = state.worktree.branch
        commit, there = state.commit, remote.head_of(self.network, branch)
        if there and there not in state.pull.pushed:
            raise CannotLand(f"Someone else has pushed to {branch}.")
        if there and self.repository.contains(there, state.onto):  # It need not be rewritten.
            old, new = git.text("rev-parse", f"{there}^{{tree}}", f"{commit}^{{tree}}").split()
            subject = f"{state.task.id}: fix what CI or the review found"
            commit = there
            if old != new:
                commit = self.repository.commit_tree(new, [there], subject)
        pull = state.pull._replace(pushed=(there, commit))
        self.attempt.save(state._replace(commit=commit, pull=pull))
        if commit != there:
            remote.push(self.network, branch, commit, expected=there)

    def _fetch(self, branch: str) -> str:
        return remote.fetch(self.network, self.repository, branch, self.attempt.run.slots.lock)

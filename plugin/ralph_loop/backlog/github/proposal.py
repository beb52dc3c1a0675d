"""An attempt that lands through a pull request."""

import glob
import os
from contextlib import suppress
from urllib.parse import quote

from ralph_loop.backlog.github import ci, pulls, remote
from ralph_loop.backlog.github.api import CallFailed, Json, Network
from ralph_loop.backlog.landing import Landing
from ralph_loop.backlog.sites import CannotLand, Wanted
from ralph_loop.backlog.task_file import GITHUB
from ralph_loop.core.backlog import Outcome
from ralph_loop.core.events import Event, FollowUp, Judged
from ralph_loop.core.stages import CI_PASSED
from ralph_loop.core.state import Ending, Loop, Stage
from ralph_loop.core.text import listing
from ralph_loop.store.journal import Attempt
from ralph_loop.system import files


class Proposal(Landing):
    def tip(self, wanted: Wanted) -> str:
        return self._fetch(self.shared.target, wanted)

    def look_back(self, earlier: Attempt | None) -> None:
        """The branch's name is the same in every run, so its pull request is found again."""
        if earlier:
            self.note(pull=earlier.pull, pushed=earlier.pushed)
            return
        network, branch = self._network(self.going), self.attempt.branch
        there = remote.head_of(network, branch) and self._fetch(branch, self.going)
        self.note(pushed=(there,))
        pull = pulls.latest(network, branch)
        if pull and pull["merged_at"]:
            if self.was_held() and not self._marked_by_merge(pull):  # a person has merged it since
                self.note(pull=pull["number"])
                self.settle(self.going)
        elif not (pull and there):
            super().look_back(earlier)
        elif why := pulls.obstacle(pull, self.attempt.target):
            self.note(pull=pull["number"], outcome=Outcome.HELD, why=why)
        else:
            self.note(pull=pull["number"], inherited=there)
            if Stage.MERGE not in self.shared.shape.stages and not any(
                check.failed for check in ci.checks_of(network, there)
            ):
                self.note(outcome=Outcome.PROPOSED, published=True)

    def take_stage(self, loop: Loop, wanted: Wanted) -> Event:
        if loop.stage is not Stage.CI:
            return super().take_stage(loop, wanted)
        checks = self._propose(self.tip(wanted), loop, wanted)
        if any(check.failed for check in checks):
            return self.report(FollowUp, loop, ci.failure_report(self._network(wanted), checks))
        passed = f"{CI_PASSED}: {listing([check.name for check in checks])}."
        found = passed if checks else "The repository has no CI for it."
        return self.report(Judged, loop, f"{found} Pull request #{self.attempt.pull}.")

    def try_to_land(self, loop: Loop, wanted: Wanted) -> bool:
        network, attempt = self._network(wanted), self.attempt
        pull = pulls.settled(network, attempt.pull, attempt.commit)
        if self._holds_our_work(pull):
            return True
        self._require_open(pull)
        queued = ci.required_and_queued(network, quote(attempt.target))[1]
        tip = self.tip(wanted)
        if tip != attempt.onto and not (queued and pull["mergeable"]):  # a queue tests the result
            checks = self._propose(tip, loop, wanted)
            if any(check.failed for check in checks):
                failure = ci.failure_report(network, checks)
                raise CannotLand(Ending.CONFLICT, f"On top of {attempt.target}, {failure}")
            return False
        try:
            pulls.merge(network, pull, attempt.commit, self.message(loop), queued)
        except CannotLand:
            moved = self.tip(wanted) != attempt.onto
            if moved and not (
                queued and pulls.settled(network, attempt.pull, attempt.commit)["mergeable"]
            ):
                return False
            raise
        return self._holds_our_work(network.get(f"pulls/{attempt.pull}"))

    def has_landed(self) -> bool:
        number = self.attempt.pull
        return bool(number) and self._holds_our_work(
            self._network(self.going).get(f"pulls/{number}")
        )

    def follow_up_landing(self, wanted: Wanted) -> str:
        network, attempt = self._network(wanted), self.attempt
        pull = network.get(f"pulls/{attempt.pull}")
        self.note(commit=pull["merge_commit_sha"] or "")
        if attempt.file == GITHUB:
            pulls.close_issue(network, self.task.id, attempt.pull)
        with suppress(CallFailed):  # GitHub may have deleted it
            remote.push(network, attempt.branch, "", expected=pull["head"]["sha"])
        tip = self.tip(wanted)
        with self.shared.checkout:
            if self.repository.branch() == attempt.target and (
                why := remote.follow(self.repository, tip)
            ):
                self.tell("Not pulled", why, "warning")
        return f"Pull request #{attempt.pull} was merged as {self.attempt.commit[:9]}."

    def _holds_our_work(self, pull: Json) -> bool:
        """Whether it is merged, and as we last pushed it. A person may have been quicker."""
        attempt = self.attempt
        ours = attempt.published and pull["head"]["sha"] == attempt.pushed[-1]
        return bool(pull["merged"] and ours and pull["base"]["ref"] == attempt.target)

    def _require_open(self, pull: Json) -> None:
        if why := pulls.obstacle(pull, self.attempt.target):
            self.note(published=False)  # so that the work stays on its branch here
            raise CannotLand(Ending.HELD, why)

    def _marked_by_merge(self, pull: Json) -> bool:
        """If so, and the task is open all the same, someone has opened it again."""
        if self.attempt.file == GITHUB:
            return bool(pull["base"]["ref"] == self._network(self.going).get("")["default_branch"])
        return self.repository.is_committed(self.workspace.file)

    def _propose(self, onto: str, loop: Loop, wanted: Wanted) -> list[ci.Check]:
        """Pushes the work, on top of `onto`, and waits for its CI."""
        network = self._network(wanted)
        if self.attempt.pull:
            self._require_open(network.get(f"pulls/{self.attempt.pull}"))
        self.rebuild(onto, loop, wanted)
        self._push(network)
        attempt = self.attempt
        title = self.task_file.subject(self.task)
        body = pulls.body(loop, self.task_file.closing(self.task))
        pull = pulls.open_or_update(
            network, attempt.pull, attempt.branch, attempt.target, title, body
        )
        if pull["number"] != attempt.pull:
            self.tell("Pull request", pull["html_url"])
        self.note(pull=pull["number"], published=True)
        required = ci.required_and_queued(network, quote(attempt.target))[0]
        workflows = glob.glob(
            os.path.join(glob.escape(attempt.worktree), ".github/workflows/*.y*ml")
        )
        expected = any(map(ci.runs_on_pull_requests, map(files.read_or_empty, workflows)))
        expected = expected or ci.has_outside_service(network, onto)
        return ci.await_checks(
            network,
            attempt.commit,
            required,
            expected,
            loop.settings.check_timeout or ci.MOST_SECONDS,
        )

    def _push(self, network: Network) -> None:
        attempt, git = self.attempt, self.repository.git
        commit, there = attempt.commit, remote.head_of(network, attempt.branch)
        if there and there not in attempt.pushed:
            raise CannotLand(Ending.HELD, f"Someone else has pushed to {attempt.branch}.")
        if there and self.repository.contains(there, attempt.onto):  # no need to rewrite it
            old, new = git.text("rev-parse", f"{there}^{{tree}}", f"{commit}^{{tree}}").split()
            subject = f"{self.task.id}: mend what CI or the review found"
            commit = (
                there if old == new else git.text("commit-tree", new, "-p", there, "-m", subject)
            )
        self.note(commit=commit, pushed=(there, commit))
        if commit != there:
            remote.push(network, attempt.branch, commit, expected=there)

    def _fetch(self, branch: str, wanted: Wanted) -> str:
        with self.shared.checkout:
            return remote.fetch(self._network(wanted), self.repository, branch)

    def _network(self, wanted: Wanted) -> Network:
        return Network(self.repository.root, wanted)

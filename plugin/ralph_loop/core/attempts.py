"""One attempt at a backlog task, as data and transitions.

An attempt is saved in the journal before each step that changes the repository. Its phase tells a
later run what a kill may have left half done.
"""

from enum import StrEnum, auto
from typing import NamedTuple

from ralph_loop.core.backlog import Outcome, Task, TaskStatus
from ralph_loop.core.loop import Loop
from ralph_loop.core.state import Status


class AttemptPhase(StrEnum):
    PREPARING = auto()  # It has no loop yet.
    WORKING = auto()  # Its loop is working on the files.
    STOPPED = auto()  # Its loop stopped cleanly, so later edits of the task file are the user's.
    SET_ASIDE = auto()  # An earlier version had moved files out of the worktree.
    REBASING = auto()  # The work is on its branch, and the worktree is checking a commit to land.
    LANDING = auto()  # That commit is proven, and may have reached the target already.
    CLOSING = auto()  # It has an outcome, and only cleanup is left.


_PREPARING, _WORKING, _STOPPED, _SET_ASIDE, _REBASING, _LANDING, _CLOSING = AttemptPhase
NEXT_PHASES = {
    _PREPARING: {_WORKING, _CLOSING},
    _WORKING: {_STOPPED, _REBASING, _LANDING, _CLOSING},
    _STOPPED: {_WORKING, _CLOSING},
    _SET_ASIDE: {_WORKING},
    _REBASING: {_WORKING, _CLOSING},
    _LANDING: {_WORKING, _STOPPED, _REBASING, _CLOSING},
    _CLOSING: set(),
}


class InPlaceState(NamedTuple):
    """The state of an attempt in the user's own checkout."""

    file_text: str = ""  # This is the task file as it was before the agent had it.
    as_left: Task | None = None  # This is how that file listed the task when the loop stopped.


class WorktreeState(NamedTuple):
    """The attempt's branch, and its worktree if it has one."""

    folder: str = ""
    branch: str = ""
    inherited: str = ""  # This commit holds work that an earlier attempt proved.
    learnt: str = ""
    aside: tuple[str, ...] = ()  # These are the files of the phase SET_ASIDE.


class Conflicts(NamedTuple):
    """The files that the agent was asked to resolve."""

    paths: tuple[str, ...] = ()
    ancestor: str = ""


class PullRequestState(NamedTuple):
    number: int = 0
    pushed: tuple[str, ...] = ()  # We may find any of these commits on our remote branch.
    published: bool = False  # The pull request holds all of the work.


class Attempt(NamedTuple):
    task: Task
    file: str
    target: str  # The work is meant for this branch.
    base: str
    phase: AttemptPhase = AttemptPhase.PREPARING
    loop: str = ""
    users_files: tuple[str, ...] = ()  # These are never committed, like all that is backed up.
    kept: dict[str, str] = {}  # This is the text of our own files, from before the agent had them.
    commit: str = ""  # This commit has landed, or is about to.
    onto: str = ""  # It builds on this commit of the target.
    outcome: Outcome | None = None
    why: str = ""
    saved_on: str = ""
    in_place: InPlaceState = InPlaceState()
    worktree: WorktreeState = WorktreeState()
    pull: PullRequestState = PullRequestState()
    conflicts: Conflicts = Conflicts()
    resolvable: bool = False  # Its work is proven, and the next attempt resolves its conflict.
    remarks: tuple[str, ...] = ()  # The user is told these again when the run ends.

    def enter(self, phase: AttemptPhase) -> "Attempt":
        if phase is not self.phase and phase not in NEXT_PHASES[self.phase]:
            raise ValueError(f"an attempt cannot go from {self.phase} to {phase}")
        return self._replace(phase=phase)

    def inheriting(self, commit: str) -> "Attempt":
        return self._replace(worktree=self.worktree._replace(inherited=commit))

    def started(self, loop: str) -> "Attempt":
        return self.enter(_WORKING)._replace(loop=loop)

    def stopped(self, as_left: Task | None) -> "Attempt":
        return self.enter(_STOPPED)._replace(in_place=self.in_place._replace(as_left=as_left))

    def resumed(self, file_text: str, kept: dict[str, str]) -> "Attempt":
        in_place = self.in_place._replace(file_text=file_text, as_left=None)
        return self.enter(_WORKING)._replace(in_place=in_place, kept=kept)

    def with_learnt(self, learnt: str) -> "Attempt":
        return self._replace(worktree=self.worktree._replace(learnt=learnt))

    def conflicting(self) -> "Attempt":
        """An agent gets one turn on a conflict. After that, the task is redone."""
        return self._replace(resolvable=not self.resolves)

    def rebasing(self) -> "Attempt":
        return self.enter(_REBASING)._replace(commit="")

    def ready_to_land(self, commit: str, onto: str) -> "Attempt":
        return self.enter(_LANDING)._replace(commit=commit, onto=onto)

    def committing(self, learnt: str) -> "Attempt":
        """Forgets the earlier commit and push, since they lack the work about to be committed."""
        pull = self.pull._replace(published=False)
        return self.enter(_WORKING).with_learnt(learnt)._replace(commit="", pull=pull)

    def decided(self, outcome: Outcome, why: str = "") -> "Attempt":
        if self.resolves and outcome in (Outcome.FAILED, Outcome.BLOCKED):
            outcome = Outcome.CONFLICT
        resolvable = self.resolvable and outcome is Outcome.CONFLICT
        return self.enter(_CLOSING)._replace(outcome=outcome, why=why, resolvable=resolvable)

    @property
    def resolves(self) -> bool:
        """Whether its one job is to resolve the conflicts of inherited work."""
        return bool(self.worktree.inherited and self.conflicts.paths)

    @property
    def is_proven(self) -> bool:
        """Whether it ended with work that has not landed, and need not be paid for again."""
        return self.outcome in (Outcome.HELD, Outcome.PROPOSED) or self.resolvable

    @property
    def agent_has_task_file(self) -> bool:
        """Whether the user's task file may hold the agent's edits."""
        in_place = not self.worktree.folder and self.phase is not _STOPPED
        return in_place and self.outcome is not Outcome.DONE

    def explanation(self) -> str:
        """Says why it has not landed, and where its work is."""
        pull = f" Its pull request is #{self.pull.number}." if self.pull.number else ""
        saved = f" Its work is on the branch {self.saved_on}" if self.saved_on else ""
        return "\n".join(filter(None, [f"{self.why}{pull}{saved}".strip(), *self.remarks]))


def reason_to_drop(
    attempt: Attempt, loop: Loop | None, listed: Task | None, has_files: bool
) -> str:
    """Says why an earlier run's attempt should be dropped, or returns "" to finish it."""
    if attempt.phase is _CLOSING:
        return ""
    if loop is None or loop.status is Status.CANCELLED:
        return "It was cancelled."
    if listed and listed.status is not TaskStatus.OPEN:
        marked_by_us = listed.status is TaskStatus.DONE and attempt.commit
        if not marked_by_us:
            return f"It is now marked {listed.status}."
    return "" if has_files else "Its worktree is gone."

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
    SET_ASIDE = auto()  # Files that no commit can hold are moved out while the checks run.
    REBASING = auto()  # The work is on its branch, and the worktree is building a commit to land.
    LANDING = auto()  # That commit is proven, and may have reached the target already.
    CLOSING = auto()  # It has an outcome, and only cleanup is left.


_PREPARING, _WORKING, _STOPPED, _SET_ASIDE, _REBASING, _LANDING, _CLOSING = AttemptPhase
NEXT_PHASES = {
    _PREPARING: {_WORKING, _CLOSING},
    _WORKING: {_STOPPED, _SET_ASIDE, _REBASING, _LANDING, _CLOSING},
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
    """The state of an attempt in a worktree."""

    folder: str = ""
    branch: str = ""
    set_up: tuple[str, ...] = ()  # --setup changed these tracked files.
    inherited: str = ""  # This commit holds work that an earlier run proved.
    learnt: str = ""
    aside: tuple[str, ...] = ()
    needs_leftovers: bool = False  # Its checks pass only with files that no commit holds.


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
    users_files: tuple[str, ...] = ()  # These are never committed or removed.
    kept: dict[str, str] = {}  # This is the text of our own files, from before the agent had them.
    commit: str = ""  # This commit has landed, or is about to.
    onto: str = ""  # It builds on this commit of the target.
    outcome: Outcome | None = None
    why: str = ""
    saved_on: str = ""
    in_place: InPlaceState = InPlaceState()
    worktree: WorktreeState = WorktreeState()
    pull: PullRequestState = PullRequestState()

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

    def resumed(self, file_text: str) -> "Attempt":
        return self.enter(_WORKING)._replace(in_place=InPlaceState(file_text))

    def setting_aside(self, paths: tuple[str, ...]) -> "Attempt":
        return self.enter(_SET_ASIDE)._replace(worktree=self.worktree._replace(aside=paths))

    def rebasing(self) -> "Attempt":
        return self.enter(_REBASING)._replace(commit="")

    def ready_to_land(self, commit: str, onto: str) -> "Attempt":
        return self.enter(_LANDING)._replace(commit=commit, onto=onto)

    def committing(self, learnt: str) -> "Attempt":
        """Forgets the earlier commit and push, since they lack the work about to be committed."""
        worktree, pull = self.worktree._replace(learnt=learnt), self.pull._replace(published=False)
        return self.enter(_WORKING)._replace(commit="", worktree=worktree, pull=pull)

    def decided(self, outcome: Outcome, why: str = "") -> "Attempt":
        return self.enter(_CLOSING)._replace(outcome=outcome, why=why)

    @property
    def agent_has_task_file(self) -> bool:
        """Whether the user's task file may hold the agent's edits."""
        in_place = not self.worktree.folder and self.phase is not _STOPPED
        return in_place and self.outcome is not Outcome.DONE

    def explanation(self) -> str:
        """Says why it has not landed, and where its work is."""
        pull = f" Its pull request is #{self.pull.number}." if self.pull.number else ""
        saved = f" Its work is on the branch {self.saved_on}" if self.saved_on else ""
        return f"{self.why}{pull}{saved}".strip()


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

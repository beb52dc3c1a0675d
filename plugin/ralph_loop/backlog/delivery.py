"""Lands proven work on its branch. The local way is to fast-forward the user's checkout."""

import time
from typing import Protocol

from ralph_loop.backlog.active_attempt import ActiveAttempt
from ralph_loop.backlog.checkout import Checkout
from ralph_loop.backlog.errors import CannotLand
from ralph_loop.core.attempts import Attempt
from ralph_loop.core.backlog import Outcome, TaskStatus
from ralph_loop.core.loop import Loop
from ralph_loop.core.state import StageResult
from ralph_loop.git.runner import GitError
from ralph_loop.system import cancel, clock

ROUNDS = 10


class Delivery(Protocol):
    def tip(self) -> str:
        """Returns the target's newest commit."""

    def find_earlier_work(self, earlier: Attempt | None) -> None:
        """Looks for proven work that need not be paid for again. `earlier` is this run's last."""

    def run_ci(self, loop: Loop) -> StageResult: ...

    def try_to_land(self, loop: Loop) -> bool:
        """Returns False if the target has moved meanwhile."""

    def has_landed(self) -> bool:
        """Says whether an attempt that was stopped while landing got there."""

    def after_landing(self) -> str:
        """Does what is left to do, and says where the work is."""


def land(attempt: ActiveAttempt, delivery: Delivery, loop: Loop) -> str:
    """Carries out the merge stage. Tasks land one at a time."""
    with cancel.holding(attempt.run.landing_lock):
        attempt.require_task()
        if not any(delivery.try_to_land(loop) for _ in range(ROUNDS)):
            raise CannotLand(f"{attempt.state.target} moved at each of {ROUNDS} tries.")
        mark_done(attempt, delivery)
    return attempt.state.why


def mark_done(attempt: ActiveAttempt, delivery: Delivery) -> None:
    """Adds the tick and the learnings, unless the landed commit brought them."""
    where = delivery.after_landing()
    if (task := attempt.listed_task()) and task.status is TaskStatus.OPEN:
        with attempt.run.checkout_lock:
            attempt.task_file.tick(task.key)
    attempt.add_learnings(attempt.repository.root)
    if attempt.state.loop:
        attempt.save_landed_diff()
    attempt.save(attempt.state.decided(Outcome.DONE, where))


class LocalDelivery:
    def __init__(self, attempt: ActiveAttempt, checkout: Checkout) -> None:
        self.attempt, self.checkout, self.repository = attempt, checkout, attempt.repository

    def tip(self) -> str:
        return self.attempt.run.look_at_target()

    def find_earlier_work(self, earlier: Attempt | None) -> None:
        self.attempt.inherit_held_work()

    def run_ci(self, loop: Loop) -> StageResult:
        raise NotImplementedError("Only a pull request has a CI stage.")

    def try_to_land(self, loop: Loop) -> bool:
        self.checkout.build_landing(self.tip(), loop)
        return self.attempt.state.commit == self.attempt.state.onto or self._fast_forward()

    def has_landed(self) -> bool:
        """Also finishes a fast-forward that was proven but cut short."""
        if not (commit := self.attempt.state.commit):
            return False
        try:
            return self.repository.contains(self.tip(), commit) or self._fast_forward()
        except CannotLand:
            return False

    def after_landing(self) -> str:
        return f"It is on {self.attempt.state.target} as {self.attempt.state.commit[:9]}."

    def _fast_forward(self) -> bool:
        state, run = self.attempt.state, self.attempt.run
        run.wait_for_user()
        cancel.current().check()
        try:
            with run.checkout_lock:
                if self.repository.position() != (state.onto, run.target):
                    run.require_target()
                    return False
                self.repository.fast_forward(state.commit)
                run.tip = state.commit
        except GitError as error:
            if "index.lock" in str(error) or self.repository.head() != state.onto:
                time.sleep(clock.POLL_SECONDS)  # The user, or their editor, is at work in git.
                return False
            if self._bookkeeping_edited():
                return False
            why = f"{state.target} cannot take it as things stand in your checkout. {error}"
            raise CannotLand(why) from None
        return True

    def _bookkeeping_edited(self) -> bool:
        """Says whether the user has edited a file of ours since it was put into the commit."""
        state = self.attempt.state
        changed = self.repository.changes_between(state.onto, state.commit)
        ours = set(changed).intersection(self.attempt.workspace.bookkeeping)
        return not all(map(self.repository.is_committed, ours))

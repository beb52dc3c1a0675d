"""What a run's tasks share: its limits, and the word to stop."""

import itertools
import threading
import time

from ralph_loop.backlog.workspace import Workspace
from ralph_loop.core.backlog import Spending, run_limit_reached
from ralph_loop.core.errors import RalphError
from ralph_loop.core.events import Cancelled, Event, Interrupted, PauseAsked
from ralph_loop.core.settings import Settings
from ralph_loop.core.state import ORACLE, Loop, Phase, Status, Usage
from ralph_loop.store.journal import Order
from ralph_loop.system.signals import Signalled


class Stop(RalphError):
    """The whole run ends here. An unfinished task is taken up by the next."""

    def __init__(self, status: Status, why: str) -> None:
        super().__init__(why)
        self.status = status


class Control:
    def __init__(self, settings: Settings, max_turns: int, workspace: Workspace) -> None:
        self.settings, self.max_turns, self.workspace = settings, max_turns, workspace
        self.stop: Stop | None = None  # no turn begins after this
        self.at_once = False  # and none is waited for
        self.signal: int | None = None
        self.by_task: dict[str, Spending] = {}
        self._total = Spending()
        self._began = time.monotonic()
        self._starts = itertools.count()
        self._lock = threading.RLock()

    @property
    def spending(self) -> Spending:
        return self._total._replace(seconds=time.monotonic() - self._began)

    def first_to_start(self) -> bool:
        return next(self._starts) == 0

    def end(self, stop: Stop, at_once: bool = False) -> None:
        if not self.stop or (at_once and not self.at_once):
            self.stop, self.at_once = stop, at_once

    def take_signal(self, signalled: Signalled) -> None:
        self.signal = signalled.number
        self.end(Stop(Status.PAUSED, f"Stopped by {signalled}."), at_once=True)

    def listen(self) -> None:
        """For orders from outside this process."""
        journal = self.workspace.journal
        journal.beat()
        if journal.take(Order.CANCEL):
            self.end(Stop(Status.CANCELLED, "Cancelled by the user."), at_once=True)
        if journal.take(Order.PAUSE):
            self.end(Stop(Status.PAUSED, "Paused by the user."))
        if self.workspace.take_stop_request():
            self.end(Stop(Status.PAUSED, "Stopped by .ralph/.stop."))

    def check(self) -> None:
        """Raises Stop unless another turn may begin."""
        self.listen()
        self._at_limit(self.max_turns)
        if self.stop:
            raise self.stop

    def take_turn(self, key: str) -> None:
        with self._lock:
            self.check()
            self.count(key, Spending(turns=1))

    def count(self, key: str, more: Spending) -> None:
        with self._lock:
            self._total = self._total.plus(more)
            self.by_task[key] = self.by_task.get(key, Spending()).plus(more)

    def order_for(self, loop: Loop) -> Event | None:
        """What a running loop must be told for the run to end."""
        calls_model = loop.phase is Phase.WORKING or loop.next_verifier == ORACLE
        if calls_model and (stop := self._at_limit(max_turns=0)):
            return Interrupted(loop.ticket, str(stop))
        if not self.stop:
            return None
        if self.at_once:
            cancelled = self.stop.status is Status.CANCELLED
            return Cancelled() if cancelled else Interrupted(loop.ticket, str(self.stop))
        # At a limit, work that is paid for is still taken to its end.
        may_finish = self.stop.status is Status.LIMIT and not loop.waiting_until
        return None if may_finish or loop.pausing else PauseAsked(str(self.stop))

    def within(self, settings: Settings, loop: Loop | None) -> Settings:
        """A loop may spend what the run has left."""
        run, used = self.settings, self.spending
        seconds, own = (loop.seconds, loop.spent) if loop else (0, Usage())
        return settings._replace(
            max_time=run.max_time and max(run.max_time - used.seconds, 0.001) + seconds,
            max_tokens=run.max_tokens and max(run.max_tokens - used.usage.tokens, 1) + own.tokens,
            max_cost=run.max_cost and max(run.max_cost - used.usage.cost, 1e-6) + own.cost,
            json=run.json,
        )

    def _at_limit(self, max_turns: int) -> Stop | None:
        """Ends the run if it has reached one."""
        if not (option := run_limit_reached(self.spending, self.settings, max_turns)):
            return None
        self.end(stop := Stop(Status.LIMIT, f"The run reached its {option}."))
        return stop

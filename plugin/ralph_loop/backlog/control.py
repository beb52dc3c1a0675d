"""Tracks a run's limits, and whether it is stopping."""

import itertools
import threading
import time

from ralph_loop.backlog.errors import StopRun
from ralph_loop.backlog.workspace import Workspace
from ralph_loop.core.backlog import RunSpending, run_limit_reached
from ralph_loop.core.events import Cancelled, Event, Interrupted, PauseAsked
from ralph_loop.core.loop import Loop
from ralph_loop.core.settings import Settings
from ralph_loop.core.state import ORACLE, Choice, Outage, Phase, Status, Usage
from ralph_loop.runtime import costs
from ralph_loop.store.journal import RunCommand
from ralph_loop.system.cancel import CancelToken
from ralph_loop.system.signals import Signalled


class Control:
    def __init__(self, settings: Settings, max_turns: int, workspace: Workspace) -> None:
        self.settings, self.max_turns, self.workspace = settings, max_turns, workspace
        self.stop: StopRun | None = None  # No turn begins after this.
        self.at_once = False  # No turn in flight is waited for.
        self.stopping = CancelToken()  # Any stop cancels this one.
        self.halted = CancelToken()  # Only a stop at once, or the time limit, cancels this one.
        self.signal: int | None = None
        self.by_task: dict[str, RunSpending] = {}
        self.outages: dict[Choice, Outage] = {}  # One task's usage limit is the next one's too.
        self._total = RunSpending()
        self._began = time.monotonic()
        self._starts = itertools.count()
        self._lock = threading.RLock()

    @property
    def spending(self) -> RunSpending:
        return self._total._replace(seconds=time.monotonic() - self._began)

    def first_to_start(self) -> bool:
        return next(self._starts) == 0

    def end(self, stop: StopRun, at_once: bool = False) -> None:
        if not self.stop or (at_once and not self.at_once):
            self.stop, self.at_once = stop, at_once
        self.stopping.cancel()
        if at_once:
            self.halted.cancel()

    def on_signal(self, signalled: Signalled) -> None:
        self.signal = signalled.number
        self.end(StopRun(Status.PAUSED, f"Stopped by {signalled}."), at_once=True)

    def poll(self) -> None:
        """Looks for commands from outside this process, and at the time limit."""
        journal = self.workspace.journal
        journal.heartbeat()
        if journal.take(RunCommand.CANCEL):
            self.end(StopRun(Status.CANCELLED, "Cancelled by the user."), at_once=True)
        if journal.take(RunCommand.PAUSE):
            self.end(StopRun(Status.PAUSED, "Paused by the user."))
        if self.workspace.take_stop_request():
            self.end(StopRun(Status.PAUSED, "Stopped by .ralph/.stop."))
        if 0 < self.settings.max_time <= self.spending.seconds:
            self._at_limit(max_turns=0)
            self.halted.cancel()

    def check(self) -> None:
        """Raises StopRun unless another turn may begin."""
        self.poll()
        self._at_limit(self.max_turns)
        if self.stop:
            raise self.stop

    def take_turn(self, key: str) -> None:
        with self._lock:
            self.check()
            self.count(key, RunSpending(turns=1))

    def count(self, key: str, more: RunSpending) -> None:
        with self._lock:
            self._total = self._total.plus(more)
            self.by_task[key] = self.by_task.get(key, RunSpending()).plus(more)

    def event_for(self, loop: Loop) -> Event | None:
        """Returns the event that a running loop must get for the run to end."""
        calls_model = loop.phase is Phase.WORKING or loop.next_verifier == ORACLE
        if calls_model and (stop := self._at_limit(max_turns=0)):
            return Interrupted(loop.ticket, str(stop))
        if not self.stop:
            return None
        if self.at_once:
            cancelled = self.stop.status is Status.CANCELLED
            return Cancelled() if cancelled else Interrupted(loop.ticket, str(self.stop))
        # At a limit, work that is paid for is still taken to its end.
        may_finish = self.stop.status is Status.LIMIT and not loop.waiting
        return None if may_finish or loop.pausing else PauseAsked(str(self.stop))

    def limited(self, settings: Settings, loop: Loop | None) -> Settings:
        """Lets a loop spend only what the run has left."""
        run, used = self.settings, self.spending
        seconds, own = (
            (loop.spent.seconds, costs.priced(loop).spent.total) if loop else (0, Usage())
        )
        return settings._replace(
            max_time=run.max_time and max(run.max_time - used.seconds, 0.001) + seconds,
            max_tokens=run.max_tokens and max(run.max_tokens - used.usage.tokens, 1) + own.tokens,
            max_cost=run.max_cost and max(run.max_cost - used.usage.cost, 1e-6) + own.cost,
            json=run.json,
        )

    def _at_limit(self, max_turns: int) -> StopRun | None:
        """Ends the run if it has reached a limit."""
        if not (option := run_limit_reached(self.spending, self.settings, max_turns)):
            return None
        self.end(stop := StopRun(Status.LIMIT, f"The run reached its {option}."))
        return stop

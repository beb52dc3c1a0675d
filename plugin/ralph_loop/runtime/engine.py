"""Feeds events to one loop and carries out the effects, wherever the loop runs."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

from ralph_loop import prompts
from ralph_loop.core.effects import Announce, Effect, Halt, NoticeKind, Prompt, Verify, Wait
from ralph_loop.core.errors import RalphError, explain
from ralph_loop.core.events import Event, Failed, Interrupted, Judged, TimePassed, Waited
from ralph_loop.core.state import Ending, FailureKind, Finding, Loop, Usage, Verdict
from ralph_loop.core.transitions import Step
from ralph_loop.git.checkpoints import Snapshot
from ralph_loop.prompts import tokens
from ralph_loop.runtime import notices
from ralph_loop.store.record import Record
from ralph_loop.system.clock import POLL_SECONDS


class Driver(Protocol):
    """The side of a host. Where a method returns None, the event comes later, through `feed`."""

    def hints(self, loop: Loop) -> notices.CommandHints: ...

    def tell(self, news: NoticeKind, notice: notices.Notice, loop: Loop) -> None: ...

    def send(self, loop: Loop, text: str, fresh: bool) -> Event | None:
        """Gives the agent a turn."""

    def ask_oracle(self, loop: Loop, text: str, wanted: Callable[[], bool]) -> str: ...

    def run_slow(self, loop: Loop, work: Callable[[Callable[[], bool]], Event]) -> Event | None:
        """Runs `work` where it delays no cancel, and gives it the means to ask if it is wanted."""

    def wait(self, loop: Loop) -> Event | None: ...

    def halt(self, loop: Loop) -> None: ...


class Engine:
    def __init__(self, record: Record, driver: Driver, warnings: Sequence[str] = ()) -> None:
        self.record = record
        self.driver = driver
        self.warnings = list(warnings)
        self._snapshot: Snapshot | None = None

    def snapshot(self, loop: Loop) -> Snapshot:
        self._snapshot = self._snapshot or snapshot_of(self.record, loop)
        return self._snapshot

    def feed(self, event: Event) -> Loop:
        return self.carry_out(self.record.apply(event))

    def carry_out(self, step: Step) -> Loop:
        """Goes on until the loop ends or waits for its driver."""
        while True:
            loop, effects = step
            event = None
            for effect in effects:
                event = event or self._guarded(loop, partial(self._perform, loop, effect))
            if event is None:
                return loop
            step = self.record.apply(event)

    def announce_ending(self, loop: Loop) -> None:
        """For one that was brought about elsewhere, such as a cancel from a terminal."""
        self.carry_out((loop, [Announce(NoticeKind.ENDED)]))

    def _conclude(self, loop: Loop) -> list[str]:
        from ralph_loop.runtime import endings

        return endings.conclude(self.record, loop)

    def _guarded(self, loop: Loop, work: Callable[[], Event | None]) -> Event | None:
        """A step that fails ends the loop with its reason, where it would have left it hanging."""
        try:
            return work()
        except Exception as error:
            if not loop.running:
                raise
            return Interrupted(loop.ticket, explain(error), Ending.FAILED)

    def _perform(self, loop: Loop, effect: Effect) -> Event | None:
        match effect:
            case Announce(news):
                warnings = self._conclude(loop) if news is NoticeKind.ENDED else self.warnings
                notice = notices.announce(news, loop, self.driver.hints(loop), warnings)
                self.driver.tell(news, notice, loop)
            case Prompt():
                text = prompts.for_turn(loop, effect, self.snapshot(loop))
                return self.driver.send(loop, text, effect.fresh)
            case Verify(verifier):
                return self.driver.run_slow(loop, partial(self._judge, loop, verifier))
            case Wait():
                return self.driver.wait(loop)
            case Halt():
                self.driver.halt(loop)
        return None

    def _judge(self, loop: Loop, name: str, wanted: Callable[[], bool]) -> Event:
        from ralph_loop import plugins
        from ralph_loop.agents.failures import AgentFailed
        from ralph_loop.verify import Claim

        snapshot = snapshot_of(self.record, loop)
        ask_oracle = partial(self.driver.ask_oracle, loop, wanted=wanted)
        try:
            found = plugins.verifiers()[name].verify(Claim(loop, snapshot, ask_oracle, wanted))
            if not isinstance(found, Finding):
                raise RalphError(f"It returned {type(found).__name__}, where a Finding is needed.")
            finding = Finding(name, Verdict(found.verdict), str(found.detail), tuple(found.files))
            return Judged(loop.ticket, finding, snapshot.fingerprint())
        except Exception as error:
            if isinstance(error, AgentFailed) and error.failure.trouble is FailureKind.USAGE_LIMIT:
                return Failed(loop.ticket, error.failure, loop.last_turn)
            return Judged(loop.ticket, Finding(name, Verdict.UNCLEAR, explain(error)), loop.tree)


def current(record: Record) -> Loop:
    """The loop, ended if its time is up. Its driver must act on an ending that it did not cause."""
    loop = record.load()
    return record.apply(TimePassed())[0] if loop.settings.max_time else loop


def give_up(record: Record, why: str) -> None:
    """Pauses a loop whose driver can do no more for it, not even say so."""
    from ralph_loop.runtime import endings

    loop, effects = record.apply(Interrupted(record.load().ticket, why))
    if effects:
        endings.conclude(record, loop)


def wait_out(loop: Loop, wanted: Callable[[], bool]) -> Event | None:
    """A driver's `wait`, where it has nothing else to do meanwhile."""
    while (left := loop.waiting_until - time.time()) > 0:
        if not wanted():
            return None
        time.sleep(min(left, 2 * POLL_SECONDS))
    return Waited(loop.ticket)


def snapshot_of(record: Record, loop: Loop) -> Snapshot:
    return Snapshot(record.snapshot, loop.folder)


def estimate(loop: Loop, text: str) -> Usage:
    """For an agent that reports no usage. Only a limit is worth loading the vocabulary for."""
    return Usage(tokens.count(text) if loop.settings.max_tokens else len(text) // 4, estimated=True)

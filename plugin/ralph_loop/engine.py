"""Feeds events to one loop and carries out the effects, wherever the loop runs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

from ralph_loop import notices, prompts
from ralph_loop.core.effects import Announce, Effect, Halt, News, Prompt, Verify
from ralph_loop.core.errors import RalphError
from ralph_loop.core.events import Event, Interrupted, Judged
from ralph_loop.core.machine import Step
from ralph_loop.core.state import Ending, Finding, Loop, Verdict
from ralph_loop.records.record import Record
from ralph_loop.tree.snapshot import Snapshot


class Driver(Protocol):
    """The side of a host. Where a method returns None, the event comes later, through `feed`."""

    def phrases(self, loop: Loop) -> notices.Phrases: ...

    def tell(self, news: News, notice: notices.Notice, loop: Loop) -> None: ...

    def send(self, loop: Loop, text: str, fresh: bool) -> Event | None:
        """Gives the agent a turn."""

    def ask_oracle(self, loop: Loop, text: str, wanted: Callable[[], bool]) -> str: ...

    def run_slow(self, loop: Loop, work: Callable[[], Event]) -> Event | None:
        """Runs `work` where it delays no cancel."""

    def halt(self, loop: Loop) -> None: ...


class Engine:
    def __init__(self, record: Record, driver: Driver, warnings: Sequence[str] = ()) -> None:
        self.record = record
        self.driver = driver
        self.warnings = list(warnings)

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

    def wanted(self, loop: Loop) -> bool:
        """Whether the step that `loop` is at still matters."""
        return self.record.load().ticket == loop.ticket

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
                notice = notices.announce(news, loop, self.driver.phrases(loop), self.warnings)
                self.driver.tell(news, notice, loop)
            case Prompt():
                text = prompts.for_turn(loop, effect, snapshot_of(self.record, loop))
                return self.driver.send(loop, text, effect.fresh)
            case Verify(verifier):
                return self.driver.run_slow(loop, partial(self._judge, loop, verifier))
            case Halt():
                self.driver.halt(loop)
        return None

    def _judge(self, loop: Loop, name: str) -> Event:
        from ralph_loop import plugins
        from ralph_loop.verify import Claim

        snapshot, wanted = snapshot_of(self.record, loop), partial(self.wanted, loop)
        ask_oracle = partial(self.driver.ask_oracle, loop, wanted=wanted)
        try:
            found = plugins.verifiers()[name].verify(Claim(loop, snapshot, ask_oracle, wanted))
            finding = Finding(name, Verdict(found.verdict), str(found.detail))
            return Judged(loop.ticket, finding, snapshot.fingerprint())
        except Exception as error:
            return Judged(loop.ticket, Finding(name, Verdict.UNCLEAR, explain(error)), loop.tree)


def snapshot_of(record: Record, loop: Loop) -> Snapshot:
    return Snapshot(record.path("snapshot"), loop.project)


def explain(error: Exception) -> str:
    return str(error) if isinstance(error, RalphError | OSError) else f"Unexpected {error!r}"


def variables(loop: Loop) -> dict[str, str]:
    """What a loop's agents and checks find in their environment."""
    return {"RALPH_LOOP_ID": loop.id, "RALPH_LOOP_ITERATION": str(loop.iteration)}

"""Feeds events to one loop and carries out the effects, wherever the loop runs."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Protocol

from ralph_loop import prompts
from ralph_loop.core import effects, events, machine
from ralph_loop.core.errors import RalphError
from ralph_loop.core.events import Event
from ralph_loop.core.loop import Loop
from ralph_loop.core.scores import Try
from ralph_loop.core.state import (
    CHECKS,
    GUARD,
    ORACLE,
    Ending,
    FailureKind,
    Finding,
    Stage,
    Usage,
    Verdict,
)
from ralph_loop.core.transitions import Step
from ralph_loop.core.verdicts import stops_the_start
from ralph_loop.prompts import tokens
from ralph_loop.runtime import notices
from ralph_loop.store.file_history import Author, FileHistory
from ralph_loop.store.record import Record
from ralph_loop.system import cancel, clock, debug


class Driver(Protocol):
    """Carries out effects in a host. Where a method returns None, the event is fed later."""

    def hints(self, loop: Loop) -> notices.CommandHints: ...

    def announce(self, kind: effects.NoticeKind, notice: notices.Notice, loop: Loop) -> None: ...

    def send(self, loop: Loop, text: str, fresh: bool) -> Event | None:
        """Gives the agent a turn."""

    def ask_oracle(self, loop: Loop, text: str) -> str: ...

    def run_slow(self, loop: Loop, work: Callable[[], Event]) -> Event | None:
        """Runs `work` in a `step_scope`, and where it delays no cancel."""

    def wait(self, loop: Loop) -> Event | None: ...

    def halt(self, loop: Loop) -> None: ...


class Engine:
    def __init__(self, record: Record, driver: Driver, warnings: Sequence[str] = ()) -> None:
        self.record, self.driver, self.warnings = record, driver, list(warnings)
        self.run_stage: Callable[[Loop, Stage], Event] | None = None  # A backlog sets this.
        self.describe_rights: Callable[[Loop], str] = lambda loop: ""  # A host has its own rules.
        self._history: FileHistory | None = None
        self._is_waiting = False
        self._turn_end = (0, "")  # These are the ticket and the checkpoint of the latest turn.

    def feed(self, event: Event) -> Loop:
        return self.carry_out(self.record.apply(event))

    def carry_out(self, step: Step) -> Loop:
        """Goes on until the loop ends or waits for its driver."""
        while True:
            loop, pending = step
            event = None
            for effect in pending:
                event = event or self._guarded(loop, partial(self._perform, loop, effect))
            if event is None:
                return loop
            step = self.record.apply(event)

    def end_turn(
        self, loop: Loop, turn: str, reply: str, context_tokens: int,
        take: Callable[[], tuple[str, str]] | None = None,
    ) -> Event:  # fmt: skip
        """Saves the turn's checkpoint, and returns the event to feed. `take` may have begun it."""
        history = self.history_of(loop)
        tree, fingerprint = (take or history.take)()
        history.save(loop.iteration, tree)
        self._turn_end = loop.ticket, tree
        return events.TurnEnded(loop.ticket, turn, reply, fingerprint, context_tokens)

    def announce_ending(self, loop: Loop) -> None:
        """Announces an ending that came about elsewhere, such as a cancel from a terminal."""
        self.carry_out((loop, [effects.Announce(effects.NoticeKind.ENDED)]))

    def _guarded(self, loop: Loop, work: Callable[[], Event | None]) -> Event | None:
        """Turns a failed step into an ending with its reason, so that no loop is left hanging."""
        try:
            return work()
        except Exception as error:
            if not loop.running:
                raise
            return events.Interrupted(loop.ticket, debug.explain(error), Ending.FAILED)

    def _perform(self, loop: Loop, effect: effects.Effect) -> Event | None:
        if self._is_waiting or isinstance(effect, effects.Wait):
            self._save_at_wait(loop, isinstance(effect, effects.Wait))
        match effect:
            case effects.Announce():
                self._announce(loop, effect.kind)
            case effects.Prompt():
                rights = self.describe_rights(loop) if effect.briefing else ""
                text = prompts.for_turn(loop, effect, partial(self._changed_files, loop), rights)
                return self.driver.send(loop, text, effect.fresh)
            case effects.TakeBaseline():
                return self.driver.run_slow(loop, partial(self._take_baseline, loop))
            case effects.Verify():
                return self.driver.run_slow(loop, partial(self._verify, loop, effect.verifier))
            case effects.RunStage():
                assert self.run_stage
                return self.driver.run_slow(loop, partial(self.run_stage, loop, effect.stage))
            case effects.Settle():
                return self.driver.run_slow(loop, partial(self._settle, loop, effect.attempt))
            case effects.Inherit():
                return events.Inherited(loop.ticket, self.history_of(loop).fingerprint())
            case effects.Wait():
                return self.driver.wait(loop)
            case effects.Halt():
                self.driver.halt(loop)
        return None

    def _save_at_wait(self, loop: Loop, begins: bool) -> None:
        """What changes during a wait is the user's work, which `undo` must spare."""
        history, self._is_waiting = self.history_of(loop), begins
        author = Author.AGENT if begins else Author.USER
        with suppress(RalphError, OSError):  # The next checkpoint reports such a failure.
            iteration = loop.iteration if begins else history.last().iteration
            history.save_if_changed(iteration, history.checkpoints.take(), author)

    def _announce(self, loop: Loop, kind: effects.NoticeKind) -> None:
        warnings = self.warnings
        if kind is effects.NoticeKind.ENDED:
            from ralph_loop.runtime import endings

            warnings = endings.conclude(self.record, loop)
        elif kind is effects.NoticeKind.PERMISSION:
            from ralph_loop.runtime import endings

            warnings = endings.tell_waiting(loop)
        notice = notices.announce(kind, loop, self.driver.hints(loop), warnings)
        self.driver.announce(kind, notice, loop)

    def history_of(self, loop: Loop) -> FileHistory:
        self._history = self._history or FileHistory(loop)
        return self._history

    def _changed_files(self, loop: Loop) -> list[str]:
        ticket, tree = self._turn_end
        return self.history_of(loop).changed_files(tree if loop.ticket == ticket + 1 else "")

    def _take_baseline(self, loop: Loop) -> Event:
        from ralph_loop.verify import baseline
        from ralph_loop.verify.metric import Meter

        taken = baseline.take(loop, history := self.history_of(loop))
        if not loop.settings.metric or history.changed_files() or stops_the_start(loop, taken):
            return taken
        return taken.replace(score=Meter(loop, history).measure_best())

    def _settle(self, loop: Loop, attempt: Try) -> Event:
        from ralph_loop.store.best import Best

        history = self.history_of(loop)
        if attempt.changed and not attempt.kept:
            Best(loop, history).restore()
        tree, fingerprint = history.take()
        if attempt.kept:  # A check may have fixed the turn's files.
            history.save_if_changed(loop.iteration, tree)
        return events.Settled(loop.ticket, attempt, tree, fingerprint)

    def _verify(self, loop: Loop, name: str) -> Event:
        from ralph_loop.agents.failures import AgentFailed
        from ralph_loop.verify import Claim, all_verifiers

        history = self.history_of(loop)
        claim = Claim(loop, history, partial(self.driver.ask_oracle, loop), cancel.current())
        try:
            found = all_verifiers()[name].verify(claim)
            if not isinstance(found, Finding):
                raise RalphError(f"It returned {type(found).__name__}, where a Finding is needed.")
            verdict, evidence = Verdict(found.verdict), found.evidence
            finding = Finding(
                name, verdict, str(found.detail), tuple(found.files), evidence, found.measured
            )
            # These two end by looking at the files, and their verdict is about that state.
            tree = history.checkpoints.latest() if name in (CHECKS, GUARD) else ""
            return events.Judged(loop.ticket, finding, history.fingerprint(tree))
        except Exception as error:
            if isinstance(error, AgentFailed) and error.failure.kind is FailureKind.USAGE_LIMIT:
                return events.Failed(loop.ticket, error.failure, loop.dialogue.last_turn)
            if isinstance(error, AgentFailed) and error.cannot_log_in and name == ORACLE:
                return events.OracleUnavailable(loop.ticket, debug.explain(error))
            finding = Finding(name, Verdict.UNCLEAR, debug.explain(error))
            return events.Judged(loop.ticket, finding, loop.progress.current)


def foresee(loop: Loop, bill: events.Spent, turn: str, reply: str, context_tokens: int) -> str:
    """Returns the prompt that follows a turn, if it is the same whatever the checkpoint shows."""
    plain, texts = [effects.Announce(effects.NoticeKind.ITERATION), effects.Prompt()], set()
    loop = machine.step(loop, bill, clock.now())[0]
    for fingerprint in {loop.progress.start, loop.progress.current, "new"}:
        ended = events.TurnEnded(loop.ticket, turn, reply, fingerprint, context_tokens)
        after, pending = machine.step(loop, ended, clock.now())
        if pending != plain:
            return ""
        texts.add(prompts.for_turn(after, effects.Prompt(), list))
    return texts.pop() if len(texts) == 1 else ""


@contextmanager
def step_scope(loop: Loop, poll: Callable[[], Loop]) -> Iterator[None]:
    """Opens a cancel scope that lasts while the loop stays at this step. `poll` reloads it."""
    token = cancel.CancelToken()

    def cancel_if_stale() -> None:
        if not token.cancelled and poll().ticket != loop.ticket:
            token.cancel()

    cancel_if_stale()
    token.check()
    with cancel.watched(token, cancel_if_stale):
        yield


def enforce_time_limit(record: Record) -> Loop:
    """Returns the loop, ended if its time is up. Its driver must act on such an ending."""
    loop = record.load()
    return record.apply(events.TimePassed())[0] if loop.settings.max_time else loop


def sleep_until_due(loop: Loop) -> Event:
    while loop.waiting and (left := loop.waiting.left(clock.now())):
        cancel.current().check()
        time.sleep(min(left, clock.POLL_SECONDS))
    return events.Waited(loop.ticket)


def estimate(loop: Loop, text: str) -> Usage:
    """Guesses the usage that an agent did not report. Only a limit is worth an exact count."""
    return Usage(tokens.count(text) if loop.settings.max_tokens else len(text) // 4, estimated=True)

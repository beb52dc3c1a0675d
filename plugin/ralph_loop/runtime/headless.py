"""The terminal driver: carries out a loop's effects with an agent's program, until it ends."""

import os
from collections.abc import Callable
from contextlib import closing
from typing import Protocol, Self

from ralph_loop.agents import Reader, choice, failures, permissions
from ralph_loop.agents.keeper import Keeper
from ralph_loop.core.effects import NoticeKind
from ralph_loop.core.events import Cancelled, Event, Failed, Interrupted
from ralph_loop.core.loop import Loop
from ralph_loop.core.settings import Settings, Strategy
from ralph_loop.core.state import HEADLESS
from ralph_loop.core.text import headline
from ralph_loop.runtime import calls, engine, launch, notices
from ralph_loop.store.record import Record
from ralph_loop.system import cancel, identity, signals, supervisor

STOP_FILE = "RALPH_LOOP_STOP_FILE"


class Display(Protocol):
    """Shows what a headless loop is doing."""

    def __enter__(self) -> Self: ...

    def __exit__(self, *_: object) -> None: ...

    def announce(self, kind: NoticeKind, notice: notices.Notice, loop: Loop) -> None: ...

    def show(self, notice: notices.Notice) -> None: ...

    def reply(self, loop: Loop, text: str) -> None: ...

    def refresh(self, loop: Loop, activity: str) -> None: ...


def context(
    earlier: Loop | None = None, options: dict[str, object] | None = None
) -> launch.DriverContext:
    """Describes this process as the driver of a new loop, or of one resumed with `options`."""
    other_agent = {"agent", "agent_command"} & set(options or ())
    same_agent = earlier and earlier.owner.host == HEADLESS and not other_agent
    conversation = earlier.owner.conversation if earlier and same_agent else ""

    def validate(settings: Settings, project: str) -> launch.Validated:
        if earlier and not (settings.agent or settings.agent_command):  # It ran inside a host.
            model = settings.model or earlier.owner.details.get("model")
            settings = settings._replace(agent=earlier.owner.host, model=model)
        settings = choice.validate_worker(settings, project)
        return launch.Validated(settings, choice.validate_oracle(settings, project, settings.agent))

    owner = identity.identify(HEADLESS, conversation, os.getpid(), {})
    return launch.DriverContext(owner, "", validate)


def begin(config: launch.ResolvedConfig, task: str, interval: float = 0) -> launch.Launch:
    return launch.begin(config, task, context(), interval)


def resume(record: Record, options: dict[str, object]) -> launch.Launch:
    return launch.resume(record, options, context(record.load(), options))


class Headless:
    def __init__(self, launched: launch.Launch, display: Display) -> None:
        self.launched, self.record, self.display = launched, launched.record, display
        self.signal: int | None = None
        self.engine = engine.Engine(self.record, self, launched.warnings)
        self.engine.describe_rights = lambda loop: permissions.explain(
            choice.in_force(loop), loop.root
        )
        self._stop_file = os.environ.get(STOP_FILE) or self.record.path("stop")
        self._reader: Reader | None = None  # It belongs to the turn in flight.
        self._keeper = Keeper()
        self._ending_announced = False
        self._denials_shown: set[str] = set()

    def drive(self) -> Loop:
        loop = self.launched.step[0]
        if loop.interval:
            self.engine.warnings.append(f"It also stops once this file exists: {self._stop_file}")
        # Each step has a scope of its own, and an ending is announced even after a cancel.
        with closing(self._keeper), self.display, cancel.scope(cancel.CancelToken()):
            try:
                with signals.raised():
                    if loop.ticket > 1 and loop.running:
                        supervisor.sweep(loop.id)  # A killed driver may have left its agent.
                    self.engine.carry_out(self.launched.step)
            except signals.Signalled as signalled:
                self.signal = signalled.number
                why = f"Stopped by {signalled}."
                self.record.apply(Interrupted(self.record.load().ticket, why))
            loop = self.record.load()
            if not self._ending_announced:
                self.engine.announce_ending(loop)
        return loop

    def hints(self, loop: Loop) -> notices.CommandHints:
        return notices.terminal_hints(loop)

    def announce(self, kind: NoticeKind, notice: notices.Notice, loop: Loop) -> None:
        self._ending_announced = kind is NoticeKind.ENDED
        self.display.announce(kind, notice, loop)

    def send(self, loop: Loop, text: str, fresh: bool) -> Event | None:
        settings = choice.in_force(loop)
        job = calls.job_for(loop, text)._replace(model=settings.model, arguments=settings.agent_arg)
        job = permissions.apply(job, loop._replace(settings=settings), choice.worker(settings))
        job = job._replace(
            continues=settings.strategy is not Strategy.RESET, iteration=loop.iteration
        )
        if not fresh:
            counted = loop.spent.in_conversation
            job = job._replace(conversation=loop.owner.conversation, counted=counted)
        call = calls.RecordedCall(loop, choice.worker(settings), job)
        self._reader = reader = call.reader
        try:
            with engine.step_scope(loop, self._refresh), permissions.tidied(job):
                call.run(None if loop.interval else self._keeper)
        except failures.AgentFailed as error:
            return Failed(loop.ticket, error.failure, loop.dialogue.last_turn)
        finally:
            self._reader = None
            self._show_denial(reader)
        self.display.reply(loop, reader.reply)
        return self.engine.end_turn(loop, str(loop.ticket), reader.reply, reader.context_tokens)

    def ask_oracle(self, loop: Loop, text: str) -> str:
        return calls.ask_oracle(loop, text, loop.settings.agent, loop.settings.model)

    def run_slow(self, loop: Loop, work: Callable[[], Event]) -> Event:
        self._keeper.make_way()
        with engine.step_scope(loop, self._refresh):
            return work()

    def wait(self, loop: Loop) -> Event:
        self._keeper.close()
        return self.run_slow(loop, lambda: engine.sleep_until_due(loop))

    def halt(self, loop: Loop) -> None:
        """Does nothing, because no turn is in flight between two steps."""

    def poll(self) -> Loop:
        """Applies whatever may end the loop from outside its step, and returns the loop."""
        loop = engine.enforce_time_limit(self.record)
        if loop.interval and os.path.exists(self._stop_file):
            return self.record.apply(Cancelled(f"The stop file exists: {self._stop_file}"))[0]
        return loop

    def _refresh(self) -> Loop:
        loop, reader = self.poll(), self._reader
        self.display.refresh(loop, reader.activity if reader else "")
        return loop

    def _show_denial(self, reader: Reader) -> None:
        tool = reader.denied.partition(" ")[0]
        if tool and tool not in self._denials_shown:
            self._denials_shown.add(tool)
            fix = "Allow it in the agent's own settings or with --agent-arg, or use --yolo."
            text = f"The agent may not use: {headline(reader.denied, 100)}\n{fix}"
            self.display.show(notices.Notice("Permission denied", text, "warning"))

"""Carries out a loop's effects with an agent's program, and stays until the loop ends."""

import os
from collections.abc import Callable

from ralph_loop.agents import Reader, choice
from ralph_loop.agents.failures import AgentFailed
from ralph_loop.core.effects import NoticeKind
from ralph_loop.core.events import Cancelled, Event, Failed, Interrupted, TurnEnded
from ralph_loop.core.settings import Settings, Strategy
from ralph_loop.core.state import HEADLESS, Loop
from ralph_loop.core.text import headline
from ralph_loop.runtime import calls, engine, launch, liveness, notices
from ralph_loop.system import signals, supervisor
from ralph_loop.ui.screen import Screen

STOP_FILE = "RALPH_LOOP_STOP_FILE"


def seat(
    earlier: Loop | None = None, options: dict[str, object] | None = None
) -> launch.DriverContext:
    """This process, for a new loop or an `earlier` one that is resumed with `options`."""
    same_agent = (
        earlier
        and earlier.owner.host == HEADLESS
        and not {"agent", "agent_command"} & set(options or ())
    )
    conversation = earlier.owner.conversation if earlier and same_agent else ""

    def validate(settings: Settings, project: str) -> launch.Validated:
        if earlier and not (settings.agent or settings.agent_command):  # it ran inside a host
            model = settings.model or earlier.owner.details.get("model")
            settings = settings._replace(agent=earlier.owner.host, model=model)
        settings = choice.validate_worker(settings, project)
        return launch.Validated(settings, choice.validate_oracle(settings, project, settings.agent))

    return launch.DriverContext(
        liveness.identify(HEADLESS, conversation, os.getpid(), {}), "", validate
    )


class Headless:
    def __init__(self, launched: launch.Launch, screen: Screen) -> None:
        self.launched = launched
        self.record = launched.record
        self.screen = screen
        self.signal: int | None = None
        self._engine = engine.Engine(self.record, self, launched.warnings)
        self._stop_file = os.environ.get(STOP_FILE) or self.record.path("stop")
        self._ending_told = False
        self._denials_told: set[str] = set()

    def drive(self) -> Loop:
        loop = self.launched.step[0]
        if loop.interval:
            self._engine.warnings.append(f"It also stops once this file exists: {self._stop_file}")
        with self.screen:
            try:
                with signals.raised():
                    if loop.ticket > 1 and loop.running:
                        supervisor.sweep(loop.id)  # what a killed driver's agent may have left
                    self._engine.carry_out(self.launched.step)
            except signals.Signalled as signalled:
                self.signal = signalled.number
                self.record.apply(
                    Interrupted(self.record.load().ticket, f"Stopped by {signalled}.")
                )
            loop = self.record.load()
            if not self._ending_told:
                self._engine.announce_ending(loop)
        return loop

    def hints(self, loop: Loop) -> notices.CommandHints:
        return notices.terminal_hints(loop)

    def tell(self, news: NoticeKind, notice: notices.Notice, loop: Loop) -> None:
        self._ending_told = news is NoticeKind.ENDED
        self.screen.news(news, notice, loop)

    def send(self, loop: Loop, text: str, fresh: bool) -> Event | None:
        if not self._stop_file_absent(loop):
            return None
        settings = loop.settings
        job = calls.job_for(loop, text)._replace(
            model=settings.model,
            yolo=settings.yolo,
            arguments=settings.agent_arg,
            checks=settings.check,
        )
        if not fresh:
            job = job._replace(
                conversation=loop.owner.conversation, counted=loop.spent_in_conversation
            )
        timeout = calls.Timeout(settings.turn_timeout, "--turn-timeout")
        call = calls.Attempt(loop, choice.worker(settings), job, timeout)
        try:
            reader = call.run(lambda: self.wanted(loop, call.reader.activity))
        except AgentFailed as error:
            return Failed(loop.ticket, error.failure, loop.last_turn)
        finally:
            self._tell_denial(call.reader)
        self.screen.reply(loop, reader.reply)
        tree = "" if loop.interval else self._fingerprint(loop, reader.reply)
        return TurnEnded(loop.ticket, str(loop.ticket), reader.reply, tree, reader.context_tokens)

    def wanted(self, loop: Loop, activity: str = "") -> bool:
        """Called several times a second, for as long as anything slow goes on."""
        self._stop_file_absent(loop)
        current = self.current()
        self.screen.refresh(current, activity)
        return current.ticket == loop.ticket

    def current(self) -> Loop:
        return engine.current(self.record)

    def wait(self, loop: Loop) -> Event | None:
        return engine.wait_out(loop, lambda: self.wanted(loop))

    def ask_oracle(self, loop: Loop, text: str, wanted: Callable[[], bool]) -> str:
        return calls.ask_oracle(loop, text, wanted, loop.settings.agent, loop.settings.model)

    def run_slow(self, loop: Loop, work: Callable[[Callable[[], bool]], Event]) -> Event:
        return work(lambda: self.wanted(loop))

    def halt(self, loop: Loop) -> None:
        """Nothing is in flight between two steps."""

    def _fingerprint(self, loop: Loop, reply: str) -> str:
        snapshot = self._engine.snapshot(loop)
        if loop.settings.strategy is Strategy.RESET and "promise" not in reply.lower():
            snapshot.look_ahead()  # for the handoff that is sure to follow
        return snapshot.fingerprint()

    def _stop_file_absent(self, loop: Loop) -> bool:
        if loop.interval and os.path.exists(self._stop_file):
            self.record.apply(Cancelled(f"The stop file exists: {self._stop_file}"))
            return False
        return True

    def _tell_denial(self, reader: Reader) -> None:
        tool = reader.denied.partition(" ")[0]
        if tool and tool not in self._denials_told:
            self._denials_told.add(tool)
            mend = "Allow it in the agent's own settings or with --agent-arg, or use --yolo."
            text = f"The agent may not use: {headline(reader.denied, 100)}\n{mend}"
            self.screen.show(notices.Notice("Permission denied", text, "warning"))

"""Carries out a loop's effects within one hook call, and gathers them into the hook's answer."""

import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from ralph_loop import prompts
from ralph_loop.core.effects import NoticeKind
from ralph_loop.core.errors import RalphError, Refusal
from ralph_loop.core.events import Cancelled, Event, Interrupted
from ralph_loop.core.loop import Loop
from ralph_loop.core.settings import Settings
from ralph_loop.hosts import all_hosts
from ralph_loop.hosts.hooked.dialect import Answer, Dialect, HookCall, Json, TranscriptUpdate
from ralph_loop.hosts.hooked.hook_state import HookState
from ralph_loop.runtime import engine, notices
from ralph_loop.store import records
from ralph_loop.store.record import Record
from ralph_loop.system import clock, files

if TYPE_CHECKING:
    from ralph_loop.runtime.launch import DriverContext, Validated

# The hooks are installed with a time limit of a day. We stop short of it, to be able to say so.
HOOK_SECONDS = 86_400 - 300
TRANSCRIPT_SECONDS = 20


class Conversation:
    def __init__(
        self, dialect: Dialect, call: HookCall, payload: Json, write: Callable[[list[Json]], None]
    ) -> None:
        self._write = write
        self.dialect = dialect
        self.call = call
        self.payload = payload
        self.host, self.id, self.folder = dialect.name, call.conversation, call.folder
        self.details: dict[str, str] = {}
        self.record: Record | None = records.of_conversation(self.host, self.id)
        self.hook_state = HookState(self.record)
        self.update = TranscriptUpdate()
        self.answer = Answer()
        self.is_our_command = False
        self._watch = clock.Stopwatch()

    def catch_up(self) -> TranscriptUpdate:
        return self._read_transcript(self.hook_state, self.update)

    def catch_up_fully(self) -> TranscriptUpdate:
        self.update.current = not self.dialect.transcript_lags
        deadline = time.monotonic() + TRANSCRIPT_SECONDS
        while not self.catch_up().current:
            if time.monotonic() > deadline:
                raise RalphError(f"{self.dialect.title} did not record what the agent said.")
            time.sleep(0.005)
        return self.update

    def peek(self) -> TranscriptUpdate:
        """Reads what is new in the transcript, but leaves it for the end of the turn too."""
        return self._read_transcript(HookState(self.record), TranscriptUpdate())

    def owns(self, loop: Loop) -> bool:
        return (loop.owner.host, loop.owner.conversation) == (self.host, self.id)

    def save_hook_state(self) -> None:
        if self.record:
            self.hook_state.save(self.record)

    def show(self, notice: notices.Notice) -> None:
        self.answer = self.answer._replace(message=f"{notice.title}: {notice.text}")

    def instruct(self, text: str) -> None:
        self.answer = self.answer._replace(prompt=text)

    def context(self) -> "DriverContext":
        from ralph_loop.runtime.launch import DriverContext
        from ralph_loop.system import identity

        owner = identity.identify(self.host, self.id, identity.host_pid(), {})
        return DriverContext(owner, "", self._validate)

    def hints(self, loop: Loop) -> notices.CommandHints:
        prefix = self.dialect.prefix
        return notices.CommandHints(f"{prefix}ralph-loop continue", f"{prefix}cancel-ralph")

    def announce(self, kind: NoticeKind, notice: notices.Notice, loop: Loop) -> None:
        if kind is NoticeKind.PERMISSION:  # The dialog speaks for itself, but --notify may fail.
            self.answer = Answer(notice.text.partition("\n")[2])
            return
        if kind is NoticeKind.VERIFYING:
            self._write(self.dialect.progress(notice.text, loop.id))
        if kind is NoticeKind.STARTED:
            from ralph_loop.hosts.hooked import environment

            environment.remember(records.of_loop(loop))
        if kind in (NoticeKind.STARTED, NoticeKind.RESUMED):
            self.record = records.of_loop(loop)
            self.hook_state, self.update = HookState(), TranscriptUpdate()
            self.hook_state.skip_to_end(self.call.transcript)
            earlier = self.dialect.subagent_transcripts(self.call)
            self.hook_state.subagents = {path: os.path.getsize(path) for path in earlier}
            self.hook_state.continuations = -1  # The first prompt is no continuation.
        self.hook_state.ending_untold = loop.running
        self.show(notice)

    def send(self, loop: Loop, text: str, fresh: bool) -> Event | None:
        dialect, hook_state = self.dialect, self.hook_state
        if 0 < dialect.continuations <= hook_state.continuations:
            advice = f"`ralph-loop resume {loop.id}` in a terminal has no such limit."
            return Interrupted(loop.ticket, f"{dialect.limits_note} {advice}")
        hook_state.continuations += 1
        if dialect.hides_plan_mode and not hook_state.continuations:
            text += f"\n\n{prompts.render('plan_mode')}"
        hook_state.queued = dialect.queues_continuations and hook_state.continuations > 0
        if len(text.encode(errors="replace")) > dialect.prompt_bytes:
            folder = dialect.readable_folder(self.call) or records.of_loop(loop).folder
            os.makedirs(folder, exist_ok=True)
            path = os.path.join(folder, f"ralph-loop-{loop.id}.md")
            files.replace_text(path, text.encode(errors="replace").decode(), durable=False)
            text = prompts.by_file(loop, path)
        self.answer = self.answer._replace(prompt=text, fresh=fresh)
        return None

    def ask_oracle(self, loop: Loop, text: str) -> str:
        from ralph_loop.hosts.hooked import environment
        from ralph_loop.runtime import calls

        with environment.as_at_start(records.of_loop(loop)):
            return calls.ask_oracle(loop, text, self.host, self.call.model or self.update.model)

    def run_slow(self, loop: Loop, work: Callable[[], Event]) -> Event:
        from ralph_loop.system import signals

        self.update.interruption = ""  # Only one from now on concerns this step.
        try:
            with signals.raised(), engine.step_scope(loop, lambda: self._poll(loop)):
                return work()
        except signals.Signalled:
            return Interrupted(loop.ticket, "Verification was interrupted.")

    def wait(self, loop: Loop) -> Event:
        return self.run_slow(loop, lambda: engine.sleep_until_due(loop))

    def halt(self, loop: Loop) -> None:
        """Does nothing: a hook cannot stop a turn. The host stops when nothing continues it."""

    def _read_transcript(self, state: HookState, update: TranscriptUpdate) -> TranscriptUpdate:
        return state.read_new(self.dialect, self.call.transcript, update, self.payload)

    def _poll(self, loop: Loop) -> Loop:
        record = records.of_loop(loop)
        if self.catch_up().cancel_queued:
            record.apply(Cancelled())
        if self.update.interruption:  # Some hosts leave a hook running after Esc.
            record.apply(Interrupted(loop.ticket, "Verification was interrupted."))
        if self._watch.read() > HOOK_SECONDS:
            record.apply(Interrupted(loop.ticket, "Verification outlasted the hook's time limit."))
        return engine.enforce_time_limit(record)

    def _validate(self, settings: Settings, project: str) -> "Validated":
        from ralph_loop.agents import choice, prices
        from ralph_loop.runtime.launch import Validated

        dialect, elsewhere = self.dialect, "or start the loop in a terminal with `ralph-loop run`."
        if dialect.in_plan_mode(self.payload, self.call):
            advice = "Leave it with Shift+Tab, and try again."
            if dialect.hides_plan_mode:
                advice += " If you have left it, go into it and out again."
            raise Refusal(f"{dialect.plan_mode_note} {advice}")
        if settings.strategy not in dialect.strategies:
            raise Refusal(
                f"{dialect.title} gives a hook no way to clear the context, so it has no "
                f"--strategy {settings.strategy}. Use --strategy continue, {elsewhere}"
            )
        if settings.max_cost and self.call.model:  # Some hosts name it only in their transcript.
            prices.require(self.call.model)
        problem = None
        if settings.may_ask_oracle and not settings.oracle_command:
            problem = _oracle_problem((settings.oracle or self.host).lower(), project)
        if problem and settings.ultrawork:
            raise Refusal(
                f"The oracle could not run: {problem} Name another with --oracle, {elsewhere}"
            )
        has_oracle = not problem and choice.validate_oracle(settings, project, self.host)
        warnings = (dialect.limits_note,) if dialect.limits_note else ()
        return Validated(settings, has_oracle, warnings)


def _oracle_problem(oracle: str, project: str) -> str | None:
    """Says why that agent could not be the oracle when started from this hook."""
    from ralph_loop.agents.call import locate
    from ralph_loop.hosts.hooked.installation import HookedHost
    from ralph_loop.system import identity

    host = all_hosts().get(oracle)
    if not isinstance(host, HookedHost):
        return None
    if not locate(oracle, project):
        return f"{oracle} is not on PATH."
    return host.dialect.oracle_problem(identity.host_pid())

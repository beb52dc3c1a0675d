"""Carries out a loop's effects within one hook call, and gathers them into the hook's answer."""

import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from ralph_loop import engine, files, prompts
from ralph_loop.clock import Stopwatch
from ralph_loop.core.effects import News
from ralph_loop.core.errors import RalphError, Refusal
from ralph_loop.core.events import Cancelled, Event, Interrupted
from ralph_loop.core.options import Settings
from ralph_loop.core.state import Loop
from ralph_loop.hosts.hooked.dialect import Answer, Dialect, Happening, Json, Tidings
from ralph_loop.hosts.hooked.memo import Memo
from ralph_loop.notices import Notice, Phrases
from ralph_loop.records import store
from ralph_loop.records.record import Record

if TYPE_CHECKING:
    from ralph_loop.launch import Seat, Vetted

# The hooks are installed with a time limit of a day. We stop short of it, to be able to say so.
HOOK_SECONDS = 86_400 - 300
TRANSCRIPT_SECONDS = 20


class Conversation:
    def __init__(self, dialect: Dialect, happening: Happening, payload: Json) -> None:
        self.dialect = dialect
        self.happening = happening
        self.payload = payload
        self.host, self.id, self.folder = dialect.name, happening.conversation, happening.folder
        self.details: dict[str, str] = {}
        self.record: Record | None = store.of_conversation(self.host, self.id)
        self.memo = Memo(self.record)
        self._remembered = dict(vars(self.memo))
        self.tidings = Tidings()
        self.answer = Answer()
        self.commanded = False  # the prompt is one of our own commands
        self._watch = Stopwatch()

    def catch_up(self) -> Tidings:
        return self.memo.read_on(
            self.dialect, self.happening.transcript, self.tidings, self.payload
        )

    def catch_up_fully(self) -> Tidings:
        self.tidings.current = not self.dialect.transcript_lags
        deadline = time.monotonic() + TRANSCRIPT_SECONDS
        while not self.catch_up().current:
            if time.monotonic() > deadline:
                raise RalphError(f"{self.dialect.title} did not record what the agent said.")
            time.sleep(0.005)
        return self.tidings

    def peek(self) -> Tidings:
        """Like `catch_up`, but it leaves the news for the end of the turn."""
        return Memo(self.record).read_on(
            self.dialect, self.happening.transcript, Tidings(), self.payload
        )

    def owns(self, loop: Loop) -> bool:
        return (loop.owner.host, loop.owner.conversation) == (self.host, self.id)

    def remember(self) -> None:
        if self.record and vars(self.memo) != self._remembered:
            self.memo.save(self.record)

    def show(self, notice: Notice) -> None:
        self.answer = self.answer._replace(message=f"{notice.title}: {notice.text}")

    def instruct(self, text: str) -> None:
        self.answer = self.answer._replace(prompt=text)

    def seat(self) -> "Seat":
        from ralph_loop import owners
        from ralph_loop.launch import Seat

        return Seat(owners.identify(self.host, self.id, owners.host_pid(), {}), "", self._vet)

    def phrases(self, loop: Loop) -> Phrases:
        sigil = self.dialect.sigil
        return Phrases(f"{sigil}ralph-loop continue", f"{sigil}cancel-ralph")

    def tell(self, news: News, notice: Notice, loop: Loop) -> None:
        if news in (News.STARTED, News.RESUMED):
            self.record, self.memo, self.tidings = store.of_loop(loop), Memo(), Tidings()
            self.memo.skip_to_end(self.happening.transcript)
            self.memo.continuations = -1  # the first prompt is none
            self._remembered = {}
        self.memo.ending_untold = loop.running
        self.show(notice)

    def send(self, loop: Loop, text: str, fresh: bool) -> Event | None:
        dialect, memo = self.dialect, self.memo
        if 0 < dialect.continuations <= memo.continuations:
            way_on = f"`ralph-loop resume {loop.id}` in a terminal has no such limit."
            return Interrupted(loop.ticket, f"{dialect.limits_note} {way_on}")
        memo.continuations += 1
        memo.queued = dialect.queues_continuations and memo.continuations > 0
        if len(text.encode(errors="replace")) > dialect.prompt_bytes:
            folder = dialect.readable_folder(self.happening) or store.of_loop(loop).folder
            os.makedirs(folder, exist_ok=True)
            path = os.path.join(folder, f"ralph-loop-{loop.id}.md")
            files.replace_text(path, text.encode(errors="replace").decode(), durable=False)
            text = prompts.by_file(loop, path)
        self.answer = self.answer._replace(prompt=text, fresh=fresh)
        return None

    def ask_oracle(self, loop: Loop, text: str, wanted: Callable[[], bool]) -> str:
        from ralph_loop.headless import attempt

        model = self.happening.model or self.tidings.model
        return attempt.ask_oracle(loop, text, wanted, self.host, model)

    def run_slow(self, loop: Loop, work: Callable[[Callable[[], bool]], Event]) -> Event:
        from ralph_loop.headless import signals

        try:
            with signals.raised():
                return work(lambda: self._wanted(loop))
        except signals.Signalled:
            return Interrupted(loop.ticket, "Verification was interrupted.")

    def wait(self, loop: Loop) -> Event | None:
        return engine.wait_out(loop, lambda: self._wanted(loop))

    def halt(self, loop: Loop) -> None:
        """No hook can stop a turn in flight. The host stops at its end, as nothing continues it."""

    def _wanted(self, loop: Loop) -> bool:
        record = store.of_loop(loop)
        if self.catch_up().cancel_queued:
            record.apply(Cancelled())
        if self._watch.read() > HOOK_SECONDS:
            record.apply(Interrupted(loop.ticket, "Verification outlasted the hook's time limit."))
        return engine.current(record).ticket == loop.ticket

    def _vet(self, settings: Settings, project: str) -> "Vetted":
        from ralph_loop.headless import choice
        from ralph_loop.launch import Vetted

        dialect, elsewhere = self.dialect, "or start the loop in a terminal with `ralph-loop run`."
        if settings.strategy not in dialect.strategies:
            raise Refusal(
                f"{dialect.title} gives a hook no way to clear the context, so it has no "
                f"--strategy {settings.strategy}. Use --strategy continue, {elsewhere}"
            )
        if settings.max_cost:
            raise Refusal(
                f"{dialect.title} tells a hook no cost, so --max-cost could not be kept. "
                f"Use --max-tokens, {elsewhere}"
            )
        obstacle = None
        if not settings.oracle_command and (settings.ultrawork or settings.check):
            obstacle = _obstacle((settings.oracle or self.host).lower(), project)
        if obstacle and settings.ultrawork:
            raise Refusal(
                f"The oracle could not run: {obstacle} Name another with --oracle, {elsewhere}"
            )
        has_oracle = not obstacle and choice.vet_oracle(settings, project, self.host)
        return Vetted(settings, has_oracle, (dialect.limits_note,) if dialect.limits_note else ())


def _obstacle(oracle: str, project: str) -> str | None:
    """Why that agent could not be the oracle when started from this hook."""
    from ralph_loop import owners, plugins
    from ralph_loop.headless import choice
    from ralph_loop.hosts.hooked.installation import HookedHost

    host = plugins.hosts().get(oracle)
    if not isinstance(host, HookedHost):
        return None
    if not choice.locate(oracle, project):
        return f"{oracle} is not on PATH."
    return host.dialect.oracle_obstacle(owners.host_pid())

"""Carries out a loop's effects in one OpenCode conversation."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from ralph_loop.core import effects, events
from ralph_loop.core.errors import Refusal
from ralph_loop.core.loop import Loop
from ralph_loop.core.settings import Settings
from ralph_loop.core.state import Ending
from ralph_loop.core.text import headline
from ralph_loop.hosts.opencode import oracle
from ralph_loop.hosts.opencode.link import CallFailed
from ralph_loop.hosts.opencode.turns import Turns
from ralph_loop.runtime import engine, notices
from ralph_loop.store import records
from ralph_loop.store.record import Record
from ralph_loop.system.debug import explain

if TYPE_CHECKING:
    from ralph_loop.runtime.launch import DriverContext, Validated

HOST = "opencode"


class Instance(NamedTuple):
    """One OpenCode process, serving one folder."""

    pid: int
    folder: str
    one_shot: bool
    turns: Turns
    active: dict[str, Record]  # These are the running loops that it drives, by id.


class Conversation:
    host = HOST

    def __init__(self, instance: Instance, id: str, details: dict[str, str] | None = None) -> None:
        """`details` come with a message being typed, which then carries the loop's next prompt."""
        self.instance = instance
        self.id = id
        self.folder = instance.folder
        self.details = details or {}
        self.turns = instance.turns
        self.client = instance.turns.client
        self.prompt: str | None = None

    def context(self) -> "DriverContext":
        from ralph_loop.runtime.launch import DriverContext
        from ralph_loop.system import identity

        if self.instance.one_shot:
            raise Refusal(
                "`opencode run` exits after one turn, so it cannot loop. "
                "Use `ralph-loop run TASK`, or start the loop in OpenCode's own interface."
            )
        details = self.details | {"folder": self.folder}
        owner = identity.identify(HOST, self.id, self.instance.pid, details)
        return DriverContext(owner, self.client.newest_id(self.id), self._validate)

    def instruct(self, text: str) -> None:
        self.prompt = text

    def hints(self, loop: Loop) -> notices.CommandHints:
        return notices.CommandHints(resume="/ralph-loop continue", cancel="/cancel-ralph")

    def announce(self, kind: effects.NoticeKind, notice: notices.Notice, loop: Loop) -> None:
        self.client.toast(notice)
        if loop.running:
            self.instance.active[loop.id] = records.of_loop(loop)
            return
        session = loop.owner.conversation
        if self.instance.active.pop(loop.id, None):
            # A toast is long gone by morning, so the ending is also left as a note.
            with suppress(CallFailed):  # The conversation may have been deleted.
                if self.turns.is_idle(session):
                    text = f"{notice.title}. {notice.text}"
                    self.client.leave_note(session, loop.owner.details, text)

    def send(self, loop: Loop, text: str, fresh: bool) -> None:
        session = loop.owner.conversation
        if self.details:
            self.prompt = text
            self.turns.expect(session)
            return
        if fresh:
            title = f"Iteration {loop.iteration}: {headline(loop.task)}"
            rules = self.client.session(session).get("permission", [])
            session = self.client.create(title=title, permission=rules)
            record = records.of_loop(loop)
            records.link(HOST, session, record)
            if not record.apply(events.Moved(loop.ticket, session))[0].running:
                return
            self.client.select_session(session)
        self.turns.begin(session, loop.owner.details, text)

    def ask_oracle(self, loop: Loop, text: str) -> str:
        if not _outside_oracle(loop.settings):
            return oracle.ask(self.turns, loop, text)
        from ralph_loop.runtime import calls

        return calls.ask_oracle(loop, text, worker=None, model=None)

    def wait(self, loop: Loop) -> None:
        """Does nothing, because the dispatcher polls for the end of the wait."""

    def run_slow(self, loop: Loop, work: Callable[[], events.Event]) -> None:
        record = records.of_loop(loop)

        def report() -> None:
            try:
                with engine.step_scope(loop, record.load):
                    event = work()
            except Exception as error:
                event = events.Interrupted(loop.ticket, explain(error), Ending.FAILED)
            result = {"record": record, "event": event}
            self.client.link.inbox.put({"hook": "result", "input": result})

        threading.Thread(target=report, daemon=True).start()

    def halt(self, loop: Loop) -> None:
        with suppress(CallFailed):  # The ending must be announced all the same.
            self.turns.abort(loop.owner.conversation)

    def _validate(self, settings: Settings, project: str) -> "Validated":
        from ralph_loop.agents import choice
        from ralph_loop.runtime.launch import Validated

        used, has_oracle = [self.details["model"]], True
        if _outside_oracle(settings):
            has_oracle = choice.validate_oracle(settings, project, default=None)
        elif settings.oracle_model:
            used.append(settings.oracle_model)
        prices = self.client.prices() if used[1:] or settings.max_cost else {}
        if used[1:] and used[1] not in prices:
            raise Refusal(
                f"OpenCode has no model {used[1]}. Give --oracle-model as provider/model, "
                f"such as {used[0]}. `opencode models` lists them."
            )
        for model in used:
            if settings.max_cost and not prices.get(model):
                raise Refusal(
                    f"OpenCode knows no price for {model}, so --max-cost could not be kept. "
                    "Use --max-tokens or --max-time."
                )
        return Validated(settings, has_oracle)


def _outside_oracle(settings: Settings) -> bool:
    return bool(settings.oracle_command) or (settings.oracle or HOST).lower() != HOST

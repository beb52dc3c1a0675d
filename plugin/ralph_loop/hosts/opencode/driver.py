"""Carries out a loop's effects in one OpenCode conversation."""

import json
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from ralph_loop.agents.opencode import OpenCode
from ralph_loop.agents.opencode.oracle import Rule, has_project_settings
from ralph_loop.core import effects, events
from ralph_loop.core.errors import Refusal
from ralph_loop.core.loop import Loop
from ralph_loop.core.settings import Settings
from ralph_loop.core.state import Ending, Phase
from ralph_loop.core.text import headline, printable
from ralph_loop.hosts.opencode import oracle
from ralph_loop.hosts.opencode.link import CallFailed
from ralph_loop.hosts.opencode.terminals import Terminals
from ralph_loop.hosts.opencode.turns import Turns
from ralph_loop.runtime import engine, notices
from ralph_loop.store import records
from ralph_loop.store.record import Record
from ralph_loop.system import files, processes
from ralph_loop.system.debug import explain

if TYPE_CHECKING:
    from ralph_loop.runtime.launch import DriverContext, Validated

HOST = "opencode"


class Instance(NamedTuple):
    """One OpenCode process, serving one folder."""

    pid: int
    program: str
    folder: str
    one_shot: bool
    configured: threading.Event  # It is set once the project's code may have been loaded.
    turns: Turns
    terminals: Terminals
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
        if self.details["agent"] == "plan":
            raise Refusal("In plan mode the agent may not edit files. Switch to build, then start.")
        details = self.details | {"folder": self.folder}
        owner = identity.identify(HOST, self.id, self.instance.pid, details)
        return DriverContext(owner, self.client.newest_id(self.id), self._validate)

    def instruct(self, text: str) -> None:
        self.prompt = text

    def hints(self, loop: Loop) -> notices.CommandHints:
        return notices.CommandHints(resume="/ralph-loop continue", cancel="/cancel-ralph")

    def announce(self, kind: effects.NoticeKind, notice: notices.Notice, loop: Loop) -> None:
        if loop.running and not in_turn(loop):
            notice = notice._replace(text=f"{notice.text}\n{self._how_to_stop()}")
        self.client.toast(notice)
        if kind is effects.NoticeKind.STARTED:
            self._agent_rules(loop)
        if loop.running:
            self.instance.active[loop.id] = records.of_loop(loop)
            return
        self.instance.active.pop(loop.id, None)
        # A toast is long gone by morning, so the ending is also left as a note.
        if loop.owner.host == HOST:  # It may have been resumed elsewhere since it ran here.
            self.turns.leave_note(loop.owner.conversation, loop.owner.details, notice)

    def step(self, loop: Loop) -> notices.Notice:
        """Says which iteration it is, and what the loop is doing."""
        lines = [notices.reason(loop)]
        if not loop.running:
            hints = self.hints(loop)
            lines = ["Paused.", *lines, f"Type {hints.resume}, or {hints.cancel}"]
        elif not in_turn(loop):
            lines.append(self._how_to_stop())
        return notices.Notice(notices.progress(loop), printable(" ".join(lines)))

    def send(self, loop: Loop, text: str, fresh: bool) -> None:
        session = loop.owner.conversation
        if self.details:
            self.prompt = text
            self.turns.expect(session)
            return
        if fresh:
            title = f"Iteration {loop.iteration}: {headline(loop.task)}"
            rules = self.client.session_rules(session)
            session = self.client.create(title, loop.owner.details, rules)
            record = records.of_loop(loop)
            records.link(HOST, session, record)
            if not record.apply(events.Moved(loop.ticket, session))[0].running:
                return
            self.client.bring_to_front(session, instead_of=loop.owner.conversation)
        self.turns.begin(session, loop.owner.details, text)

    def ask_oracle(self, loop: Loop, text: str) -> str:
        from ralph_loop.runtime import calls

        if _outside_oracle(loop.settings):
            return calls.ask_oracle(loop, text, worker=None, model=None)
        worker, settings = loop.owner.details, loop.settings
        if settings.oracle_model:
            worker = worker | {"model": settings.oracle_model, "variant": ""}
        rules = [*self._agent_rules(loop), *self.client.session_rules(loop.owner.conversation)]
        # A child conversation would share the project's settings and plugins.
        configured = self.instance.configured
        if not (configured.is_set() or has_project_settings(loop.root, self.folder)):
            reply = oracle.ask(self.turns, loop, text, worker, rules)
            if not configured.is_set():
                return reply
        apart = OpenCode(self.instance.program, worker["variant"], rules)
        return calls.ask_read_only(loop, apart, text, worker["model"])

    def wait(self, loop: Loop) -> None:
        """Does nothing, because the dispatcher polls for the end of the wait."""

    def run_slow(self, loop: Loop, work: Callable[[], events.Event]) -> None:
        record = records.of_loop(loop)

        def report() -> None:
            if environment := self.instance.terminals.environment_of(loop):
                processes.users_environment.set(environment)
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

    def _how_to_stop(self) -> str:
        if self.id in self.turns.held:
            return "Esc pauses it."
        return "Esc does nothing in this step; /cancel-ralph stops the loop."

    def _agent_rules(self, loop: Loop) -> list[Rule]:
        """Returns the worker's permissions as they were first seen, before it could edit them."""
        agent = loop.owner.details["agent"]
        path = records.of_loop(loop).path(f"rules-{files.digest(agent.encode())}.json")
        if not (text := files.read_or_empty(path)):
            files.replace_text(path, text := json.dumps(self.client.agent_rules(agent)))
        return [Rule(*rule) for rule in json.loads(text)]

    def _validate(self, settings: Settings, project: str) -> "Validated":
        from ralph_loop.agents import choice, prices
        from ralph_loop.runtime.launch import Validated

        used, has_oracle = [self.details["model"]], True
        if _outside_oracle(settings):
            has_oracle = choice.validate_oracle(settings, project, default=None)
        elif settings.oracle_model:
            used.append(settings.oracle_model)
        own = self.client.prices() if used[1:] or settings.max_cost else {}
        if used[1:] and used[1] not in own:
            raise Refusal(
                f"OpenCode has no model {used[1]}. Give --oracle-model as provider/model, "
                f"such as {used[0]}. `opencode models` lists them."
            )
        for model in used:
            if settings.max_cost and not own.get(model):
                prices.require(model)
        return Validated(settings, has_oracle)


def in_turn(loop: Loop) -> bool:
    return loop.phase is Phase.WORKING and not loop.waiting


def _outside_oracle(settings: Settings) -> bool:
    return bool(settings.oracle_command) or (settings.oracle or HOST).lower() != HOST

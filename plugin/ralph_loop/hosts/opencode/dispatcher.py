"""Takes the bridge's messages one at a time, and turns them into events of the right loop."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty

from ralph_loop.agents.opencode import usage_of
from ralph_loop.config import manifest
from ralph_loop.core import events
from ralph_loop.core.effects import Announce, Halt, NoticeKind
from ralph_loop.core.errors import Refusal
from ralph_loop.core.loop import Loop
from ralph_loop.core.state import Note, Phase
from ralph_loop.core.text import printable
from ralph_loop.git import project
from ralph_loop.hosts import commands
from ralph_loop.hosts.opencode.client import Client, sender_of
from ralph_loop.hosts.opencode.driver import HOST, Conversation, Instance
from ralph_loop.hosts.opencode.link import Json, Link
from ralph_loop.hosts.opencode.turns import Compacted, Errored, Replied, Stopped, Turns
from ralph_loop.runtime import engine
from ralph_loop.runtime.notices import Notice
from ralph_loop.store import records
from ralph_loop.store.record import Record
from ralph_loop.system import clock, debug

POLL_SECONDS = 0.5


class Dispatcher:
    def __init__(self, link: Link, pid: int, argv: list[str], directory: str) -> None:
        self.link = link
        self.client = Client(link)
        self.turns = Turns(self.client)
        self.active: dict[str, Record] = {}
        one_shot = "run" in argv and "--mini" not in argv
        self.instance = Instance(pid, directory, one_shot, self.turns, self.active)

    def serve(self) -> None:
        self._guarded(self._recover)
        next_poll = time.monotonic()
        while True:
            with suppress(Empty):  # It is time to poll the loops.
                message = self.link.inbox.get(timeout=POLL_SECONDS if self.active else None)
                if message is None:
                    break
                handler = getattr(self, f"on_{message['hook']}")
                reply = self._guarded(partial(handler, message["input"]))
                if "id" in message:
                    self.link.send({"id": message["id"], **reply})
            # A queued message may hold the usage of the very turn that a poll would find ended.
            if time.monotonic() >= next_poll and self.link.open and self.link.inbox.empty():
                for record in list(self.active.values()):
                    self._guarded(partial(self._poll, record))
                next_poll = time.monotonic() + POLL_SECONDS
        for record in self.active.values():
            _interrupt(record, "OpenCode was closed.")

    def on_command(self, typed: Json) -> Json:
        """Runs a command, unless it must wait for its message to name the agent and the model."""
        if manifest.load()["commands"][typed["command"]]["action"] in ("start", "instruct"):
            return {}
        conversation = Conversation(self.instance, typed["sessionID"])
        return self._answer(commands.run(conversation, typed["command"], typed["arguments"]))

    def on_prompt(self, message: Json) -> Json:
        session, command = message["sessionID"], message.get("command", "")
        conversation = Conversation(self.instance, session, sender_of(message))
        self.turns.forget(session)
        if command in manifest.load()["commands"]:
            commands.run(conversation, command, message["text"])
            return {"text": conversation.prompt} if conversation.prompt else self._answer(None)
        if command:
            return {}

        def may_start() -> bool:
            return message["agent"] != "plan" and not self.client.parent(session)

        if notice := commands.hear(conversation, Note(message["id"], message["text"]), may_start):
            self.client.toast(notice)
        return {"text": conversation.prompt}

    def on_shell(self, shell: Json) -> Json:
        found = self.active and self._active_in(self.client.lineage(shell["sessionID"])[-1])
        return {"env": found[1].variables} if found else {}

    def on_compacted(self, compaction: Json) -> Json:
        """Turns off OpenCode's follow-up, since only the loop's next prompt restates the task."""
        return {"follow_up": not self._active_in(compaction["sessionID"])}

    def on_result(self, result: Json) -> None:
        self._feed(result["record"], result["event"])

    def on_event(self, event: Json) -> None:
        if not self.active and not self.turns.expecting:
            return
        facts = event["properties"]
        session = facts.get("sessionID") or facts.get("info", {}).get("id", "")
        if event["type"] == "message.updated":
            self._record_usage(facts["info"])
            return
        status, error = facts.get("status", {}).get("type"), facts.get("error")
        if status in ("busy", "retry"):
            self.turns.note_busy(session)
            return
        overflow = error and error["name"] == "ContextOverflowError"
        if error and not overflow:
            self.turns.note_error(session, error)
        self.turns.note_idle()
        if not (found := self._active_in(session)):
            return
        record, loop = found
        if event["type"] == "session.deleted":
            self._feed(record, events.Interrupted(loop.ticket, "Its conversation was deleted."))
        elif overflow:
            self._feed(record, events.Overflowed(loop.ticket))
        else:
            self._poll(record)

    def _record_usage(self, message: Json) -> None:
        """Counts one model call, be it the worker's, a subagent's or the oracle's."""
        if not (self.active and message.get("finish") and "completed" in message["time"]):
            return
        if found := self._active_in(self.client.lineage(message["sessionID"])[-1]):
            more_to_come = message["finish"] == "tool-calls"
            self._feed(found[0], events.Spent(message["id"], usage_of(message), more_to_come))

    def _poll(self, record: Record) -> None:
        """Feeds an active loop whatever has happened since the last poll."""
        try:
            loop = engine.enforce_time_limit(record)
            if not self._drives(loop):
                del self.active[record.id]
            elif not loop.running:  # It was stopped from a terminal, or ran out of time.
                self._engine(record, loop).carry_out((loop, [Halt(), Announce(NoticeKind.ENDED)]))
            elif event := self._next_event(driving := self._engine(record, loop), loop):
                driving.feed(event)
        except Exception as error:
            self._abandon(record, error)

    def _next_event(self, driving: engine.Engine, loop: Loop) -> events.Event | None:
        if loop.waiting:
            return None if loop.waiting.left(clock.now()) else events.Waited(loop.ticket)
        if loop.phase is not Phase.WORKING:
            return None
        match self.turns.outcome(loop.owner.conversation, loop.dialogue.last_turn):
            case Replied(id, text, context_tokens):
                return driving.end_turn(loop, id, text, context_tokens)
            case Errored(id, failure):
                return events.Failed(loop.ticket, failure, id)
            case Compacted(id):
                return events.StepLost(loop.ticket, id)
            case Stopped(why):
                return events.Interrupted(loop.ticket, why)
        return None

    def _recover(self) -> None:
        """Takes up the loops of an earlier child of this same OpenCode process."""
        for record, loop in records.list_loops(project.find(self.instance.folder))[0]:
            if not (loop.running and self._drives(loop)):
                continue
            from ralph_loop.runtime import liveness

            if liveness.driver_death(loop):  # An earlier process had our pid.
                continue
            self.active[loop.id] = record
            session, last = loop.owner.conversation, loop.dialogue.last_turn
            if loop.phase is Phase.VERIFYING:
                for busy in self.client.busy():
                    if self.client.parent(busy) == session:
                        self.client.abort(busy)  # This is an oracle that nobody waits for.
            elif self.turns.is_busy(session) or self.client.newest_id(session) not in ("", last):
                continue
            self._feed(record, events.StepLost(loop.ticket, last))

    def _drives(self, loop: Loop) -> bool:
        here = (HOST, self.instance.pid, self.instance.folder)
        return (loop.owner.host, loop.owner.pid, loop.owner.details.get("folder")) == here

    def _active_in(self, session: str) -> tuple[Record, Loop] | None:
        record = records.of_conversation(HOST, session) if self.active else None
        if record is None or record.id not in self.active:
            return None
        loop = record.load()
        return (record, loop) if loop.owner.conversation == session else None

    def _engine(self, record: Record, loop: Loop) -> engine.Engine:
        return engine.Engine(record, Conversation(self.instance, loop.owner.conversation))

    def _feed(self, record: Record, event: events.Event) -> None:
        try:
            self._engine(record, record.load()).feed(event)
        except Exception as error:
            self._abandon(record, error)

    def _abandon(self, record: Record, error: Exception) -> None:
        """Stops driving a loop that we can no longer follow, and says why."""
        self.active.pop(record.id, None)
        why = debug.explain(error) if self.link.open else "OpenCode was closed."
        self.client.toast(Notice(f"Loop {record.id} stopped", printable(why), "error"))
        with suppress(Exception):  # The record itself may be what failed.
            _interrupt(record, why)

    def _answer(self, notice: Notice | None) -> Json:
        """Shows the notice, and returns a reply that keeps the message from the model."""
        if notice is None:
            return {"stop": "Handled by ralph-loop."}
        self.client.toast(notice)
        text = f"{notice.title}. {notice.text}"
        return {"stop": text, "stderr": text if self.instance.one_shot else None}

    def _guarded(self, work: Callable[[], Json | None]) -> Json:
        """Catches every error. A refusal stops the message, but our own failure lets it through."""
        try:
            return work() or {}
        except Refusal as refusal:
            reply = self._answer(Notice("Loop not started", printable(str(refusal)), "error"))
            self.client.repeat_toast()
            return reply
        except Exception as error:
            failure = printable(debug.explain(error))
            self.client.toast(Notice("ralph-loop failed", failure, "error"))
            return {"failure": failure}


def _interrupt(record: Record, why: str) -> None:
    from ralph_loop.runtime import endings

    endings.interrupt(record, why)

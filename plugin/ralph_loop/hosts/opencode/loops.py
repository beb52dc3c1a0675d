"""Follows the running loops of one OpenCode instance, and feeds them what happens."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ralph_loop.core import events
from ralph_loop.core.effects import Announce, Halt, NoticeKind
from ralph_loop.core.loop import Loop
from ralph_loop.core.state import Phase
from ralph_loop.core.text import printable
from ralph_loop.git import project
from ralph_loop.hosts.opencode import turns
from ralph_loop.hosts.opencode.driver import HOST, Conversation, Instance, in_turn
from ralph_loop.runtime import costs, engine
from ralph_loop.runtime.notices import Notice
from ralph_loop.store import records
from ralph_loop.store.file_history import FileHistory
from ralph_loop.store.record import Record
from ralph_loop.system import clock, debug, threads


class Loops:
    def __init__(self, instance: Instance) -> None:
        self.instance, self.active = instance, instance.active
        self.turns, self.client = instance.turns, instance.turns.client
        self._dialogs: dict[str, tuple[str, int, str]] = {}  # Each has a loop, ticket and subject.
        self._checkpoint: Callable[[], tuple[str, str]] | None = None

    def running_in(self, session: str) -> tuple[Record, Loop] | None:
        record = records.of_conversation(HOST, session) if self.active else None
        if record is None or record.id not in self.active:
            return None
        loop = record.load()
        return (record, loop) if loop.owner.conversation == session else None

    def running_above(self, session: str) -> tuple[Record, Loop] | None:
        """Finds the loop that a conversation works for, as its worker, a subagent or its oracle."""
        if not self.active:
            return None
        return self.running_in(session) or self.running_in(self.client.lineage(session)[-1])

    @contextmanager
    def turn_ending(self, session: str, prompted: str) -> Iterator[None]:
        """Takes the checkpoint of a turn that has ended, while OpenCode prepares the next.

        `prompted` is what an earlier child sent ahead before it died.
        """
        if prompted:
            self.turns.sent_ahead[session] = prompted
        if (found := self.running_in(session)) and in_turn(found[1]):
            self._checkpoint = threads.start(FileHistory(found[1]).take).result
        try:
            yield
        finally:
            self._checkpoint = None
            if self.turns.sent_ahead.pop(session, None):
                found = self.running_in(session)
                if not (found and found[1].running):  # It was stopped in the meantime.
                    self.turns.abort(session)

    def hear(self, session: str, news: turns.News) -> None:
        own_only = not isinstance(news, events.Spent | events.Denied | turns.Dialog)
        if not (found := self.running_in(session) if own_only else self.running_above(session)):
            return
        record, loop = found
        match news:
            case turns.MayHaveEnded():
                self.poll(record)
            case turns.Preview(reply, bill):
                prompt = self._checkpoint and engine.foresee(loop, _priced(loop, bill), *reply)
                if prompt:
                    self.turns.begin_ahead(session, loop.owner.details, prompt)
            case turns.Stopped(why):
                self.pause(record, loop, why)
            case turns.Overflowed():
                self.feed(record, events.Overflowed(loop.ticket))
            case turns.Dialog():
                self.feed(record, events.PermissionAsked(loop.ticket, self._asking(loop, news)))
            case events.Denied() if loop.phase is not Phase.WORKING:
                pass  # The oracle was refused, as it should be.
            case events.Spent():
                self.feed(record, _priced(loop, news))
            case _:
                self.feed(record, news)

    def poll(self, record: Record) -> None:
        """Feeds a loop whatever has happened since the last poll."""
        try:
            loop = engine.enforce_time_limit(record)
            conversation = Conversation(self.instance, loop.owner.conversation)
            driving = engine.Engine(record, conversation)
            if not self._drives(loop):
                del self.active[record.id]
            elif not loop.running:  # It was stopped from a terminal, or ran out of time.
                driving.carry_out((loop, [Halt(), Announce(NoticeKind.ENDED)]))
            elif self.instance.terminals.all_closed(loop):
                self.pause(record, loop, "Its terminal interface was closed.")
            elif event := self._next_event(driving, loop):
                driving.feed(event)
            elif not in_turn(loop):
                self.client.keep_showing(conversation.step(loop))
        except Exception as error:
            self._abandon(record, error)

    def pause(self, record: Record, loop: Loop, why: str) -> None:
        """Also stops the turn, which a prompt that was on its way may just have started."""
        Conversation(self.instance, loop.owner.conversation).halt(loop)
        self.feed(record, events.Interrupted(loop.ticket, why))

    def feed(self, record: Record, event: events.Event) -> None:
        try:
            conversation = Conversation(self.instance, record.load().owner.conversation)
            engine.Engine(record, conversation).feed(event)
        except Exception as error:
            self._abandon(record, error)

    def recover(self) -> None:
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
                self.turns.abort_children(session)  # Nobody waits for that oracle any more.
            elif self.turns.find_turn(session, last):
                continue
            self.feed(record, events.StepLost(loop.ticket, last))

    def close(self) -> None:
        for record in self.active.values():
            _interrupt(record, turns.CLOSED)

    def _next_event(self, driving: engine.Engine, loop: Loop) -> events.Event | None:
        if loop.waiting:
            return None if loop.waiting.left(clock.now()) else events.Waited(loop.ticket)
        if loop.phase is not Phase.WORKING:
            return None
        match self.turns.outcome(loop.owner.conversation, loop.dialogue.last_turn):
            case turns.Replied(id, text, context_tokens):
                return driving.end_turn(loop, id, text, context_tokens, self._checkpoint)
            case turns.Errored(id, failure):
                return events.Failed(loop.ticket, failure, id)
            case turns.Compacted(id):
                return events.StepLost(loop.ticket, id)
            case turns.Stopped(why):
                return events.Interrupted(loop.ticket, why)
        return None

    def _asking(self, loop: Loop, dialog: turns.Dialog) -> str:
        """Returns the subject of the oldest dialog that is still open in this turn."""
        self._dialogs.pop(dialog.id, None)
        if dialog.subject:
            self._dialogs[dialog.id] = loop.id, loop.ticket, dialog.subject
        here = (each[2] for each in self._dialogs.values() if each[:2] == (loop.id, loop.ticket))
        return next(here, "")

    def _drives(self, loop: Loop) -> bool:
        here = (HOST, self.instance.pid, self.instance.folder)
        return (loop.owner.host, loop.owner.pid, loop.owner.details.get("folder")) == here

    def _abandon(self, record: Record, error: Exception) -> None:
        """Stops driving a loop that we can no longer follow, and says why."""
        self.active.pop(record.id, None)
        why = debug.explain(error) if self.client.link.open else turns.CLOSED
        self.client.toast(notice := Notice(f"Loop {record.id} stopped", printable(why), "error"))
        with suppress(Exception):  # The record itself may be what failed.
            _interrupt(record, why)
            owner = record.load().owner
            self.turns.leave_note(owner.conversation, owner.details, notice)


def _priced(loop: Loop, bill: events.Spent) -> events.Spent:
    asked = loop.phase is Phase.VERIFYING and loop.settings.oracle_model
    model = bill.usage.model or asked or loop.owner.details["model"]
    return costs.with_rates(loop, bill.replace(usage=bill.usage._replace(model=model), agent=HOST))


def _interrupt(record: Record, why: str) -> None:
    from ralph_loop.runtime import endings

    endings.interrupt(record, why)

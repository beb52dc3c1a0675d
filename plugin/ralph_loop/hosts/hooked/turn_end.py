"""The hook at the end of a turn."""

import os

from ralph_loop import engine, notices
from ralph_loop.core import promise
from ralph_loop.core.events import Cancelled, Event, Interrupted, Spent, TurnEnded
from ralph_loop.core.state import Loop, Phase, Usage
from ralph_loop.core.text import headline, listing
from ralph_loop.hosts.hooked.driver import Conversation
from ralph_loop.records.record import Record


def take(conversation: Conversation, failed: bool) -> None:
    record, memo = conversation.record, conversation.memo
    if record is None or not conversation.owns(loop := record.load()):
        return
    if loop.running and not memo.queued:
        happening = conversation.happening
        if failed:
            why = f"{conversation.dialect.title} reported: {headline(happening.text or '', 300)}"
            event: Event | None = Interrupted(loop.ticket, why)
        else:
            event = _what_happened(conversation, record, loop)
        if event:
            loop = engine.Engine(record, conversation).feed(event)
    if (
        memo.ending_untold
        and not conversation.answer.prompt
        and not (loop := record.load()).running
    ):
        engine.Engine(record, conversation).announce_ending(loop)


def _what_happened(conversation: Conversation, record: Record, loop: Loop) -> Event | None:
    happening, memo = conversation.happening, conversation.memo
    tidings = conversation.catch_up_fully()
    reply = tidings.reply if happening.text is None else happening.text
    _pay(conversation, record, loop, reply)
    memo.turn = happening.turn
    if tidings.used_tool and conversation.dialect.tools_reset_continuations:
        memo.continuations = 0
    if tidings.cancel_queued:
        return Cancelled()
    if loop.phase is not Phase.WORKING:
        return Interrupted(loop.ticket, "Its verification was cut short.")
    if happening.background:
        reading = promise.read(reply, loop.settings.completion_promise, promise.BLOCKED)
        if happening.subagents or not (reading.yes or reading.no):
            memo.waiting, memo.continuations = True, 0
            tasks = headline(listing(list(happening.background)), 200)
            text = f"It goes on when this ends, or when you send a message: {tasks}"
            conversation.show(notices.Notice(f"Loop {loop.id} is waiting", text))
            return None
    tree = engine.snapshot_of(record, loop).fingerprint()
    context = next(reversed(tidings.tokens.values()), 0)
    return TurnEnded(loop.ticket, str(loop.ticket), reply, tree, context)


def _pay(conversation: Conversation, record: Record, loop: Loop, reply: str) -> None:
    calls, memo = conversation.tidings.tokens, conversation.memo
    usage = Usage(sum(count for call, count in calls.items() if call != memo.last_call))
    memo.last_call = next(reversed(calls), memo.last_call)
    if not conversation.happening.transcript:
        usage = engine.estimate(loop, loop.task + reply)
    if usage.tokens:
        # Named after the call, so that a hook that runs twice pays once.
        record.apply(Spent(memo.last_call if calls else os.urandom(6).hex(), usage))

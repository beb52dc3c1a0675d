"""Handles the hook at the end of a turn."""

import os

from ralph_loop.core import promise
from ralph_loop.core.events import Cancelled, Denied, Event, Interrupted, Moved, PauseAsked, Spent
from ralph_loop.core.loop import Loop
from ralph_loop.core.state import Phase, ToolCalls, Usage
from ralph_loop.core.text import headline, listing
from ralph_loop.hosts.hooked.driver import Conversation
from ralph_loop.runtime import costs, engine, notices
from ralph_loop.store import records
from ralph_loop.store.record import Record


def handle(conversation: Conversation, failed: bool) -> None:
    record, hook_state = conversation.record, conversation.hook_state
    if record is None or not conversation.owns(loop := record.load()):
        return
    driving = engine.Engine(record, conversation)
    if loop.running and not hook_state.queued:
        if failed:
            host, error = conversation.dialect.title, headline(conversation.call.text or "", 300)
            driving.feed(Interrupted(loop.ticket, f"{host} reported: {error}"))
        elif event := _event_for_turn(conversation, driving, loop):
            loop = driving.feed(event)
            successor = conversation.call.successor or conversation.id
            if conversation.answer.fresh and successor != conversation.id:
                records.link(conversation.host, successor, record)
                record.apply(Moved(loop.ticket, successor))
    unannounced = hook_state.ending_untold and not conversation.answer.prompt
    if unannounced and not (loop := record.load()).running:
        driving.announce_ending(loop)


def _event_for_turn(conversation: Conversation, driving: engine.Engine, loop: Loop) -> Event | None:
    call, hook_state = conversation.call, conversation.hook_state
    update = conversation.catch_up_fully()
    reply = update.reply if call.text is None else call.text
    _count_tokens(conversation, driving.record, loop, reply)
    if update.denied:
        driving.feed(Denied(tuple(update.denied)))
    hook_state.turn = call.turn
    if update.used_tool and conversation.dialect.tools_reset_continuations:
        hook_state.continuations = 0
    if update.cancel_queued:
        return Cancelled()
    if loop.phase is not Phase.WORKING:
        return Interrupted(loop.ticket, "Its verification was cut short.")
    if call.background:
        reading = promise.read(reply, loop.settings.completion_promise, promise.BLOCKED)
        if call.subagents or not (reading.yes or reading.no):
            hook_state.waiting, hook_state.continuations = True, 0
            tasks = headline(listing(list(call.background)), 200)
            text = f"It goes on when this ends, or when you send a message: {tasks}"
            conversation.show(notices.Notice(f"Loop {loop.id} is waiting", text))
            return None
    if update.planning:  # A claim is still verified, but no other turn begins.
        driving.feed(PauseAsked(f"{conversation.dialect.plan_mode_note} Leave it with Shift+Tab."))
    context = next(reversed(update.usage.values()), Usage()).tokens
    return driving.end_turn(loop, str(loop.ticket), reply, context)


def _count_tokens(conversation: Conversation, record: Record, loop: Loop, reply: str) -> None:
    update, hook_state = conversation.update, conversation.hook_state
    calls = {id: usage for id, usage in update.usage.items() if id != hook_state.last_call}
    hook_state.last_call = next(reversed(update.usage), hook_state.last_call)
    subagents = [*conversation.dialect.subagent_transcripts(conversation.call), *update.subagents]
    calls = hook_state.read_subagents(conversation.dialect, subagents) | calls
    if not conversation.call.transcript:
        calls = {os.urandom(6).hex(): engine.estimate(loop, loop.task + reply)}
    bills: dict[str, Spent] = {}
    for id, usage in calls.items():
        model = usage.model or conversation.call.model or update.model
        earlier = bills[model].usage if model in bills else Usage(model=model)
        # The id is that of a model call, so that a hook that runs twice counts it once.
        bills[model] = Spent(id, earlier.plus(usage), agent=conversation.host)
    tools = ToolCalls().plus(*update.tool_calls.values())
    for bill in (bill for bill in bills.values() if bill.usage.tokens):
        record.apply(costs.with_rates(loop, bill.replace(tools=tools)))
        tools = ToolCalls()

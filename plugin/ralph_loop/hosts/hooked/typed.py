"""Handles the hook at a prompt."""

import os
import re

from ralph_loop.config import manifest
from ralph_loop.core.events import Denied, Interrupted
from ralph_loop.core.state import Note
from ralph_loop.hosts import commands
from ralph_loop.hosts.hooked.driver import Conversation
from ralph_loop.runtime import engine, notices

_OUR_PROMPT = "[ralph-loop, iteration "
# Some hosts show a hook only the expanded text of a command. `prompts/command.md` marks it.
_EXPANDED = re.compile(
    r"(?:The user explicitly invoked .{0,2000}?\n)?"
    r'<ralph-loop command="([\w-]+)">(.*)</ralph-loop>',
    re.DOTALL,
)


def handle(conversation: Conversation) -> None:
    call, dialect = conversation.call, conversation.dialect
    text = call.text or ""
    if text.startswith(_OUR_PROMPT):
        _deliver(conversation)
        return
    raw = re.match(rf"\s*{re.escape(dialect.prefix)}([\w-]+)(?:\s(.*)|\Z)", text, re.DOTALL)
    command = raw or _EXPANDED.match(text)
    conversation.is_our_command = command is not None and command[1] in manifest.load()["commands"]
    _detect_interruption(conversation)
    notice = None
    if command and conversation.is_our_command:
        notice = commands.run(conversation, command[1], command[2] or "")
        conversation.answer = conversation.answer._replace(withhold=not conversation.answer.prompt)
    elif not call.by_machine and not raw:
        note = Note(os.urandom(6).hex(), text)
        notice = commands.hear(
            conversation, note, lambda: not dialect.in_plan_mode(conversation.payload, call)
        )
    if notice:
        conversation.show(notice)
    if not conversation.answer.withhold:
        hook_state = conversation.hook_state
        if not dialect.tools_reset_continuations or call.turn != hook_state.turn:
            hook_state.continuations = 0
        hook_state.turn, hook_state.waiting = call.turn, False
        hook_state.overtaken = hook_state.queued


def _deliver(conversation: Conversation) -> None:
    """Lets one of our own prompts through, unless it was queued before a cancel or an Esc."""
    record, hook_state = conversation.record, conversation.hook_state
    if record is None or not hook_state.queued:
        return
    if hook_state.overtaken and (why := conversation.catch_up_fully().interruption):
        engine.Engine(record, conversation).feed(Interrupted(record.load().ticket, why))
    hook_state.queued = hook_state.overtaken = False
    if not (loop := record.load()).running:
        conversation.show(notices.summary(loop, conversation.hints(loop)))
        conversation.answer = conversation.answer._replace(withhold=True)


def _detect_interruption(conversation: Conversation) -> None:
    """Pauses the loop if its last turn was cut short. No hook fires at Esc, and few at an error."""
    record, hook_state, call = conversation.record, conversation.hook_state, conversation.call
    if record is None or not conversation.owns(loop := record.load()):
        return
    if not loop.running:
        if hook_state.ending_untold and not os.path.exists(record.change_file):
            engine.Engine(record, conversation).announce_ending(loop)  # Before other work begins.
        return
    update = conversation.peek()
    same_turn = bool(call.turn) and call.turn == hook_state.turn
    busy = same_turn or update.in_tool or hook_state.queued or hook_state.waiting
    if update.interruption or not (busy or call.by_machine):
        why = update.interruption or "The turn was interrupted, or ended in an error."
        record.apply(Denied(tuple(update.denied)))
        event = Interrupted(loop.ticket, why, noticed_late=True)
        engine.Engine(record, conversation).feed(event)

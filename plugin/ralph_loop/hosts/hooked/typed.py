"""The hook at a prompt."""

import os
import re

from ralph_loop import engine, manifest, notices
from ralph_loop.core.events import Interrupted
from ralph_loop.core.state import Note
from ralph_loop.hosts import commands
from ralph_loop.hosts.hooked.driver import Conversation

_OUR_PROMPT = "[ralph-loop, iteration "
# Some hosts show a hook only the expanded text of a command. `prompts/command.md` marks it.
_EXPANDED = re.compile(
    r"(?:The user explicitly invoked .{0,2000}?\n)?"
    r'<ralph-loop command="([\w-]+)">(.*)</ralph-loop>',
    re.DOTALL,
)


def take(conversation: Conversation) -> None:
    happening, dialect = conversation.happening, conversation.dialect
    text = happening.text or ""
    if text.startswith(_OUR_PROMPT):
        _deliver(conversation)
        return
    raw = re.match(rf"\s*{re.escape(dialect.sigil)}([\w-]+)(?:\s(.*)|\Z)", text, re.DOTALL)
    command = raw or _EXPANDED.match(text)
    conversation.commanded = command is not None and command[1] in manifest.load()["commands"]
    _notice_interruption(conversation)
    notice = None
    if command and conversation.commanded:
        notice = commands.obey(conversation, command[1], command[2] or "")
        conversation.answer = conversation.answer._replace(withhold=not conversation.answer.prompt)
    elif not happening.by_machine and not raw:
        note = Note(os.urandom(6).hex(), text)
        notice = commands.hear(
            conversation, note, lambda: not dialect.in_plan_mode(conversation.payload, happening)
        )
    if notice:
        conversation.show(notice)
    if not conversation.answer.withhold:
        memo = conversation.memo
        if not dialect.tools_reset_continuations or happening.turn != memo.turn:
            memo.continuations = 0
        memo.turn, memo.waiting, memo.overtaken = happening.turn, False, memo.queued


def _deliver(conversation: Conversation) -> None:
    """One of our own prompts. If it was queued before a cancel or an Esc, it goes no further."""
    record, memo = conversation.record, conversation.memo
    if record is None or not memo.queued:
        return
    if memo.overtaken and (why := conversation.catch_up_fully().interruption):
        engine.Engine(record, conversation).feed(Interrupted(record.load().ticket, why))
    memo.queued = memo.overtaken = False
    if not (loop := record.load()).running:
        conversation.show(notices.summary(loop, conversation.phrases(loop)))
        conversation.answer = conversation.answer._replace(withhold=True)


def _notice_interruption(conversation: Conversation) -> None:
    """No hook fires at Esc, and in most hosts none at an error. The next prompt gives it away."""
    record, memo, happening = conversation.record, conversation.memo, conversation.happening
    if record is None or not conversation.owns(loop := record.load()) or not loop.running:
        return
    tidings = conversation.peek()
    same_turn = bool(happening.turn) and happening.turn == memo.turn
    going_on = same_turn or tidings.in_tool or memo.queued or memo.waiting or happening.by_machine
    if tidings.interruption or not going_on:
        why = tidings.interruption or "The turn was interrupted, or ended in an error."
        engine.Engine(record, conversation).feed(Interrupted(loop.ticket, why))

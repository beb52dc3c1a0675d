"""Turns a host's payload into the hook's answer. This is the hook's error boundary."""

import json
import sys
from contextlib import suppress

from ralph_loop.core.errors import Refusal
from ralph_loop.core.text import printable
from ralph_loop.hosts.hooked import turn_end
from ralph_loop.hosts.hooked.dialect import ERROR, PERMISSION, PROMPT, Answer, Dialect, Json
from ralph_loop.hosts.hooked.driver import Conversation
from ralph_loop.runtime.engine import Engine
from ralph_loop.system.debug import explain


def handle(host: str, event: str, raw: bytes, project_copy: bool) -> None:
    dialect: Dialect = __import__(f"ralph_loop.hosts.{host}", fromlist=["*"]).DIALECT
    kind, conversation = dialect.events.get(event), None
    answers, sys.stdout = sys.stdout, sys.stderr  # A stray print would spoil the answer.

    def write(lines: list[Json]) -> None:
        for line in lines:
            print(json.dumps(line), file=answers, flush=True)

    try:
        payload = json.loads(raw)
        call = dialect.parse(payload)
        if call is None or (project_copy and dialect.has_hooks(None)):
            return
        conversation = Conversation(dialect, call, payload, write)
        if kind == PROMPT:
            from ralph_loop.hosts.hooked import typed

            typed.handle(conversation)
        elif kind == PERMISSION:
            _on_dialog(conversation)
        else:
            turn_end.handle(conversation, failed=kind == ERROR)
        conversation.save_hook_state()
        answer = conversation.answer
    except Refusal as refusal:
        answer = Answer(f"Loop not started: {refusal}", withhold=kind == PROMPT)
    except Exception as error:
        why = explain(error)
        # Without its loop, one of our own commands would be a stray instruction to the model.
        withhold = bool(conversation and conversation.is_our_command)
        answer = Answer(f"ralph-loop failed: {why}", withhold=withhold)
        ends_turn = kind not in (PROMPT, PERMISSION)
        if conversation and conversation.record and (ends_turn or conversation.answer.prompt):
            from ralph_loop.runtime import endings

            with suppress(Exception):  # The record itself may be what failed.
                endings.interrupt(conversation.record, why)
    write(dialect.reply(event, answer._replace(message=printable(answer.message))))


def _on_dialog(conversation: Conversation) -> None:
    from ralph_loop.hosts.hooked import dialog

    record = conversation.record
    if record is None or not conversation.owns(loop := record.load()) or not loop.running:
        return
    update = conversation.peek()
    tool = conversation.dialect.asked_for(conversation.payload, update)
    if tool and not update.interruption:
        dialog.opened(Engine(record, conversation), loop, tool, conversation.call.transcript)

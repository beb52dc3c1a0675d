"""Handles slash commands and typed prompts, in the same way for every host."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from ralph_loop.config import arguments, config_file, manifest
from ralph_loop.config.options import FLAGS
from ralph_loop.core import events, keyword
from ralph_loop.core.errors import Refusal
from ralph_loop.core.loop import Loop
from ralph_loop.core.state import Note
from ralph_loop.git import project
from ralph_loop.runtime import engine, notices
from ralph_loop.store import records
from ralph_loop.store.record import Record

if TYPE_CHECKING:
    from ralph_loop.runtime.launch import DriverContext


class Conversation(engine.Driver, Protocol):
    """The conversation that the user has just typed in."""

    host: str
    id: str
    folder: str
    details: dict[str, str]

    def context(self) -> "DriverContext": ...

    def instruct(self, text: str) -> None:
        """Sends `text` to the agent with the message being typed, outside any loop."""


def run(conversation: Conversation, command: str, typed: str) -> notices.Notice | None:
    """Carries out a slash command. Returns its answer, unless the loop announces one itself."""
    declared = manifest.load()["commands"][command]
    match declared["action"]:
        case "start":
            _start(conversation, arguments.parse(typed), declared.get("options", {}))
        case "cancel":
            return _cancel(conversation)
        case "instruct":
            # The agent's shell may not have `ralph-loop` on its PATH.
            program = f'"{sys.executable}" -P -m ralph_loop'
            values = {"typed": typed.strip() or "nothing", "agent": conversation.host}
            conversation.instruct(manifest.instructions(command).format(program=program, **values))
        case _:
            return _status(conversation)
    return None


def hear(
    conversation: Conversation, note: Note, may_start: Callable[[], bool]
) -> notices.Notice | None:
    """Handles a typed prompt, which may start a loop or add to this conversation's task."""
    found = _own_loop(conversation)
    task = keyword.find_task(
        note.text, config_file.keywords(project.find(conversation.folder)), FLAGS
    )
    running = found is not None and found[1].running
    if task and not running and may_start():
        _start(
            conversation, arguments.parse(task), {"ultrawork": True}, keyword.as_typed(note.text)
        )
    elif found and found[1].owner.conversation == conversation.id:
        engine.Engine(found[0], conversation).feed(events.UserSpoke(note, conversation.details))
    if found and task and running:
        return notices.Notice("No second loop", _already_running(conversation, found[1]), "warning")
    return None


def _own_loop(conversation: Conversation) -> tuple[Record, Loop] | None:
    record = records.of_conversation(conversation.host, conversation.id)
    if record is None:
        return None
    from ralph_loop.runtime import liveness

    return record, liveness.pause_if_dead(record)


def _start(
    conversation: Conversation,
    request: arguments.Request,
    implied: dict[str, object],
    with_keyword: str = "",
) -> None:
    from ralph_loop.runtime import launch

    found = _own_loop(conversation)
    if found and found[1].running:
        raise Refusal(_already_running(conversation, found[1]))
    options = implied | request.options
    if request.task is None:
        record = found[0] if found and not found[1].final else _latest_stopped(conversation.folder)
        launched = launch.resume(record, options, conversation.context())
    else:
        launched = launch.start(
            conversation.folder,
            request.task,
            options,
            conversation.context(),
            with_keyword=with_keyword,
        )
    engine.Engine(launched.record, conversation, launched.warnings).carry_out(launched.step)


def _already_running(conversation: Conversation, loop: Loop) -> str:
    cancel = conversation.hints(loop).cancel
    return f"Loop {loop.id} is already running here. To start another, first stop it with {cancel}"


def _latest_stopped(folder: str) -> Record:
    from ralph_loop.runtime import liveness

    loops, unreadable = records.list_loops(project.find(folder))
    for record, loop in loops:
        is_plain = not (loop.interval or loop.backlog.id)
        if is_plain and (loop.resumable or liveness.driver_death(loop)):
            return record
    none_stopped = "This project has no stopped loop to continue. Start one with a task."
    raise Refusal(next(iter(unreadable.values()), none_stopped))


def _cancel(conversation: Conversation) -> notices.Notice | None:
    record = records.of_conversation(conversation.host, conversation.id)
    if record is None or record.load().final:
        return _status(conversation)
    engine.Engine(record, conversation).feed(events.Cancelled())
    return None


def _status(conversation: Conversation) -> notices.Notice:
    if found := _own_loop(conversation):
        from ralph_loop.runtime import liveness

        return notices.summary(liveness.up_to_date(found[1]), conversation.hints(found[1]))
    loops, _ = records.list_loops(project.find(conversation.folder))
    others = ", ".join(loop.id for _, loop in loops if not loop.final)
    elsewhere = f" Elsewhere in this project: {others}. See `ralph-loop status`." if others else ""
    return notices.Notice("No loop", f"This conversation has no loop.{elsewhere}")

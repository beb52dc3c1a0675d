"""Takes the bridge's messages one at a time, and answers them."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty

from ralph_loop import prompts
from ralph_loop.agents.opencode.oracle import has_project_settings
from ralph_loop.agents.opencode.program import TITLE
from ralph_loop.config import manifest
from ralph_loop.core.effects import Prompt
from ralph_loop.core.errors import RalphError, Refusal
from ralph_loop.core.state import Note, Status
from ralph_loop.core.text import printable
from ralph_loop.git import project
from ralph_loop.hosts import commands
from ralph_loop.hosts.opencode import terminals
from ralph_loop.hosts.opencode.driver import HOST, Conversation, Instance, in_turn
from ralph_loop.hosts.opencode.link import Json, Link
from ralph_loop.hosts.opencode.loops import Loops
from ralph_loop.hosts.opencode.v1.turns import Turns1
from ralph_loop.hosts.opencode.v2.turns import Turns2
from ralph_loop.runtime.notices import Notice
from ralph_loop.store import records
from ralph_loop.store.file_history import FileHistory
from ralph_loop.system import debug

POLL_SECONDS = 0.5


class Dispatcher:
    def __init__(
        self, link: Link, pid: int, argv: list[str], directory: str,
        version: int = 1, program: str = HOST, reconfigured: bool = False,  # 0.1.0 sends none.
    ) -> None:  # fmt: skip
        self.link = link
        self.turns = Turns1(link) if version == 1 else Turns2(link)
        self.client = self.turns.client
        self.terminals = terminals.Terminals(directory, program if "--service" in argv else "")
        one_shot = "run" in argv and "--mini" not in argv
        configured = threading.Event()
        if reconfigured or _has_project_settings(directory):
            configured.set()
        self.instance = Instance(
            pid, program, directory, one_shot, configured, self.turns, self.terminals, {}
        )
        self.loops = Loops(self.instance)

    def serve(self) -> None:
        self._guarded(self.loops.recover)
        active, next_poll = self.loops.active, time.monotonic()
        while True:
            with suppress(Empty):  # It is time to poll the loops.
                message = self.link.inbox.get(timeout=POLL_SECONDS if active else None)
                if message is None:
                    break
                self._handle(message)
            # A queued message may hold the usage of the very turn that a poll would find ended.
            if time.monotonic() >= next_poll and self.link.open and self.link.inbox.empty():
                for record in list(active.values()):
                    self._guarded(partial(self.loops.poll, record))
                next_poll = time.monotonic() + POLL_SECONDS
            self._release()
        self.loops.close()

    def on_command(self, typed: Json) -> Json:
        """Runs a command, unless it must wait for its message to name the agent and the model."""
        if _prompts(typed["command"]):
            return {}
        conversation = Conversation(self.instance, typed["sessionID"])
        return self._answer(commands.run(conversation, typed["command"], typed["arguments"]))

    def on_prompt(self, message: Json) -> Json:
        session, details = message["sessionID"], self.client.sender_of(message)
        if terminal := self.terminals.typing_in(session):
            details["terminal"] = str(terminal.pid)
            if not self.loops.active:
                terminals.adopt(terminal.environment)
            message = terminal.as_typed(message)
        command = message.get("command", "")
        ours = command in manifest.load()["commands"]
        if ours and not _prompts(command):
            return self.on_command(message | {"arguments": message["text"]})
        conversation = Conversation(self.instance, session, details)
        self.turns.forget(session)
        if ours:
            commands.run(conversation, command, message["text"])
            return {"text": conversation.prompt} if conversation.prompt else self._answer(None)
        if command:
            return {}

        def may_start() -> bool:
            return details["agent"] != "plan" and not self.client.parent(session)

        if notice := commands.hear(conversation, Note(message["id"], message["text"]), may_start):
            self.client.toast(notice)
        return {"text": conversation.prompt}

    def on_shell(self, shell: Json) -> Json:
        if not (found := self.loops.running_above(shell["sessionID"])):
            return {}
        return {"env": found[1].variables, "terminal": self.terminals.environment_of(found[1])}

    def on_compacted(self, compaction: Json) -> Json:
        """Turns off OpenCode's follow-up, since only the loop's next prompt restates the task."""
        return {"follow_up": not self.loops.running_in(compaction["sessionID"])}

    def on_summarized(self, turn: Json) -> Json:
        """Restates the task in a turn that goes on after its prompt was compacted away."""
        if not (found := self.loops.running_in(turn["sessionID"])):
            return {}
        changed_files = FileHistory(found[1]).changed_files
        return {
            "text": prompts.for_turn(found[1], Prompt(briefing=True), lambda: changed_files(""))
        }

    def on_terminal(self, report: Json) -> Json:
        """Hears from a terminal interface, and returns its status line."""
        self.terminals.note(report)
        # The line is asked for every second, and the poll already reports a damaged record.
        with suppress(Exception):
            session = report["sessionID"]
            record = records.of_conversation(HOST, session)
            loop = record.load() if record else None
            # A pause may have come about with no way to announce it, as at a reload.
            shown = loop and (loop.id in self.loops.active or loop.status is Status.PAUSED)
            if loop and shown and loop.owner.conversation == session:
                step = Conversation(self.instance, session).step(loop)
                return {"status": f"ralph-loop · {step.title} · {step.text}"}
        return {"status": ""}

    def on_reconfigured(self, _: Json) -> None:
        self.instance.configured.set()

    def on_revived(self, turn: Json) -> Json:
        """Stops a loop's turn that the service has picked up by itself after a restart."""
        root = self.client.lineage(turn["sessionID"])[-1]
        ours = (
            records.of_conversation(HOST, root) or self.client.session(root).get("title") == TITLE
        )
        if ours and not self.loops.running_in(root):
            return {"stop": "This turn belongs to a loop that has stopped."}
        return {}

    def on_result(self, result: Json) -> None:
        self.loops.feed(result["record"], result["event"])

    def on_idle(self, idle: Json) -> None:
        with self.loops.turn_ending(idle["sessionID"], idle.get("prompted", "")):
            self.on_event({"type": "idle", "data": idle})

    def on_event(self, event: Json) -> None:
        if self.loops.active or self.turns.expecting:
            session = self.turns.session_of(event)
            for news in self.turns.read(event):
                self.loops.hear(session, news)

    def _handle(self, message: Json) -> None:
        hook, facts = message["hook"], message["input"]
        if hook == "idle":
            self.turns.held[facts["sessionID"]] = message.pop("id")
        typed = facts if hook == "prompt" else None
        reply = self._guarded(partial(getattr(self, f"on_{hook}"), facts), typed)
        if "id" in message:
            self.link.send({"id": message["id"], **reply})

    def _release(self) -> None:
        """Answers each idle hook, unless its loop is busy between two turns."""
        for session in list(self.turns.held):
            with suppress(Exception):  # The poll reports a damaged record.
                if (found := self.loops.running_in(session)) and not in_turn(found[1]):
                    continue
            self.link.send({"id": self.turns.held.pop(session)})

    def _answer(self, notice: Notice | None) -> Json:
        """Shows the notice, and returns a reply that keeps the message from the model."""
        if notice is None:
            return {"stop": "Handled by ralph-loop."}
        self.client.toast(notice)
        text = f"{notice.title}. {notice.text}"
        stderr = text if self.instance.one_shot else None
        unseen, busy = not self.terminals.shows_toasts, bool(self.loops.active)
        return {"stop": text, "stderr": stderr, "unseen": unseen, "busy": busy}

    def _guarded(self, work: Callable[[], Json | None], typed: Json | None = None) -> Json:
        """Catches every error. A refusal stops the message, but our own failure lets it through."""
        try:
            return work() or {}
        except Refusal as refusal:
            notice = Notice("Loop not started", printable(str(refusal)), "error")
            reply = self._answer(notice)
            self.client.repeat_toast()
            self._note_instead_of(typed, notice)
            return reply
        except Exception as error:
            failure = printable(debug.explain(error))
            self.client.toast(notice := Notice("ralph-loop failed", failure, "error"))
            if typed and typed.get("command"):
                self._note_instead_of(typed, notice)
            return {"failure": failure}

    def _note_instead_of(self, typed: Json | None, notice: Notice) -> None:
        """Says in the conversation why a message was stopped, where a toast may go unseen."""
        if not (typed and self.client.may_hide_toasts) or self.instance.one_shot:
            return
        with suppress(Exception):  # The toast has already reported the first failure.
            # A running loop would take the note for a message that was left unanswered.
            if not self.loops.running_in(session := typed["sessionID"]):
                self.turns.leave_note(session, self.client.sender_of(typed), notice)


def _has_project_settings(folder: str) -> bool:
    try:
        return has_project_settings(project.find(folder), folder)
    except RalphError:  # Without git no loop can start, and the start will say so.
        return True


def _prompts(command: str) -> bool:
    return manifest.load()["commands"][command]["action"] in ("start", "instruct")

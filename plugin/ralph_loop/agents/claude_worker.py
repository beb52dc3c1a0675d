"""Claude Code as a worker: one process takes prompts on stdin, and `/clear` comes between them."""

import re
import time
from typing import Self

from ralph_loop.agents import Job, Json
from ralph_loop.agents.claude_output import Reader
from ralph_loop.agents.client import Client
from ralph_loop.core.state import ITERATION

_MENTION = re.compile(r"(?<![A-Za-z0-9])@\S")
# Any other tool may leave a timer, a mode or a folder in the process.
_PASSING_TOOLS = re.compile(
    r"Agent|Bash|Edit|Glob|Grep|NotebookEdit|Read|Skill|Task\w*|TodoWrite|ToolSearch|Web\w+|Write"
    r"|mcp__.*"
)
_STATUS, _SETTINGS, _CLEAR = "mcp_status", "apply_flag_settings", "/clear"
STARTUP_SECONDS = 5  # It waits about this long for its MCP servers itself.
_ASK_AGAIN_SECONDS = 0.05


class Worker(Client, Reader):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._start_hooks = 0
        self._deadline = self._ask_again = float("inf")

    @property
    def settled(self) -> bool:
        """With a subagent still at work, the end of stdin makes it exit when all is done."""
        return self.finished or self._has_result or (self.prompted and not self.connection.facts)

    def can_follow(self, previous: Self) -> bool:
        # It is told its budget at its start, and `/clear` would grant the whole of it again.
        return not self.job.cost_left and self.job.conversation in ("", previous.conversation)

    def open(self) -> None:
        self._start_hooks = 0
        if self.connection.facts:
            self._control(_SETTINGS, settings={"env": {ITERATION: str(self.job.iteration)}})
        else:  # Its MCP servers must be up, or they would pass for something that the turn began.
            self._deadline = time.monotonic() + STARTUP_SECONDS
            self._control(_STATUS)

    def more_input(self) -> bytes | None:
        if not self.prompted and time.monotonic() > self._deadline:
            self._prompt()
        elif not self.prompted and time.monotonic() > self._ask_again:
            self._ask_again = float("inf")
            self._control(_STATUS)
        return super().more_input()

    def take(self, event: Json) -> None:
        if event.get("subtype") == "hook_started" and event["hook_event"] == "SessionStart":
            self._start_hooks += 1
        elif self.prompted:
            super().take(event)
            self._look_for_traces(event)
        elif self.connection.awaited == _STATUS:
            self._take_at_start(event)
        else:
            self._take_between_turns(event)

    def _take_at_start(self, event: Json) -> None:
        if event["type"] != "control_response":
            super().take(event)  # It may fail before it reads anything.
            return
        self.connection.facts = {"hooks": self._start_hooks}
        servers = event["response"].get("response", {}).get("mcpServers", [])
        if any(server.get("status") == "pending" for server in servers):
            self._ask_again = time.monotonic() + _ASK_AGAIN_SECONDS
        else:
            self._prompt()

    def _take_between_turns(self, event: Json) -> None:
        facts, awaited = self.connection.facts or {}, self.connection.awaited
        if (awaited, event["type"]) == (_SETTINGS, "control_response"):
            ready = event["response"]["subtype"] == "success"
            if ready and not self.job.conversation:
                self._say(_CLEAR)
                self.connection.awaited = _CLEAR
                return
        elif (awaited, event["type"]) == (_CLEAR, "result"):
            # A hook for `startup` alone would give the new conversation nothing.
            ready = event["session_id"] != facts["session"] and self._start_hooks == facts["hooks"]
        elif event["type"] in ("assistant", "result"):  # Something of the last turn goes on.
            ready = False
        else:
            return
        if ready and not self.finished:
            self._prompt()
        else:
            self.finished, self.error, self.hopeless = True, "It could not begin a turn.", True

    def _look_for_traces(self, event: Json) -> None:
        match event:
            case {"subtype": "init"} if self.connection.facts:
                self.connection.facts["session"] = self.conversation
                self.reusable &= "clear" in event.get("slash_commands", [])
            case {"type": "result"}:
                self.reusable &= "session" in (self.connection.facts or {})
            case {"subtype": "background_tasks_changed", "tasks": [_, *_]}:
                self.reusable = False
            case {"type": "assistant", "message": {"content": blocks}}:
                used = (block["name"] for block in blocks if block["type"] == "tool_use")
                self.reusable &= all(map(_PASSING_TOOLS.fullmatch, used))

    def _prompt(self) -> None:
        self.note_prompt()
        prompt = self.job.prompt
        if prompt.startswith("/") or not _MENTION.search(prompt):
            self._say(prompt)
        else:
            # It attaches each file that the last block names with an `@`. Turning attachments off
            # would also take its skills and nested instruction files from a worker.
            self._say([{"type": "text", "text": text} for text in (prompt, "Go ahead.")])

    def _say(self, content: object) -> None:
        self.connection.send(type="user", message={"role": "user", "content": content})

    def _control(self, subtype: str, **details: object) -> None:
        connection = self.connection
        connection.id, connection.awaited = connection.id + 1, subtype
        request = {"subtype": subtype, **details}
        connection.send(type="control_request", request_id=str(connection.id), request=request)

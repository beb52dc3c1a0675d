"""Reads what OpenCode prints."""

import json
import os
import re
from contextlib import suppress

from ralph_loop.agents import FORMAT_ERRORS, Job, Json, JsonReader, Text
from ralph_loop.agents.opencode import program
from ralph_loop.core import reported
from ralph_loop.core.state import Usage
from ralph_loop.system import files

USAGE_FILE = "opencode-usage.jsonl"  # In version 2, our plugin adds what the output leaves out.

_DENIAL = re.compile(r"rejected permission|prevents you|^Permission denied: |cannot ask the user")


def usage_of(step: Json) -> Usage:
    """Returns what one model call spent."""
    tokens = step["tokens"]
    parts = [tokens["input"], tokens["output"], tokens["reasoning"], *tokens["cache"].values()]
    return Usage(reported.count(*parts), reported.amount(step.get("cost")))


def is_denial(error: str) -> bool:
    return bool(_DENIAL.search(error))


def describe_error(error: Json) -> str:
    facts = error.get("data", error)  # Version 2 has the facts at the top, under other names.
    message = str(facts.get("message") or error.get("name")).partition("\n    at ")[0]
    if status := facts.get("statusCode") or facts.get("status"):
        message += f" (status {status})"
    wait = facts.get("responseHeaders", {}).get("retry-after")
    wait = wait or round(facts.get("retryAfterMs", 0) / 1000)
    body = str(facts.get("responseBody") or facts.get("response", {}).get("body") or "")[:2000]
    return "\n".join(filter(None, [body, wait and f"retry-after: {wait}", message]))


class Reader(JsonReader):
    def __init__(self, job: Job, program: str) -> None:
        super().__init__(job)
        self._program = program
        self._unprinted = 0
        self._subagents: dict[str, Usage] = {}
        self._text = Text()
        self._step_used_tool = False

    def take(self, event: Json) -> None:
        self.conversation = self.conversation or reported.text(event.get("sessionID"))
        part = event.get("part", {})
        match event["type"]:
            case "step_start":
                self._text, self.finished, self._step_used_tool = Text(), False, False
            case "text" if not self._step_used_tool:
                self._text.add("\n" + reported.text(part["text"]))
            case "tool_use":
                self._text, self._step_used_tool = Text(), True
                self.use(part["tool"], part["state"].get("input"))
                if is_denial(part["state"].get("error", "")):
                    self.deny(self.activity)
                if part["tool"] == "task":
                    self._count_subagent(part["state"]["metadata"]["sessionId"])
            case "step_finish":
                unfinished = self._step_used_tool or part["reason"] in ("tool-calls", "unknown")
                self.more_to_come, self.finished, self.error = unfinished, not unfinished, None
                self.usage = (self.usage or Usage()).plus(usage_of(part))
                self.context_tokens = usage_of(part).tokens
                self._count_unprinted()
            case "error":
                self.error = self.noise
                self.error = describe_error(event["error"])

    def forget_reply(self) -> None:
        self._text = Text()

    def close(self, status: int | None) -> None:
        self._take_line()
        self._count_unprinted()
        self.reply = str(self._text)
        # It prints no result of its own, and a rejected permission can end the turn early.
        self.finished = self.finished or (status == 0 and bool(self.denied))
        # It exits 1 even after an error that it recovered from.
        super().close(0 if self.finished else status)

    def _count_unprinted(self) -> None:
        path = os.path.join(self.job.scratch, USAGE_FILE)
        if lines := files.read_or_empty(path).split("\n")[self._unprinted : -1]:
            self._unprinted += len(lines)
            for line in lines:
                with suppress(*FORMAT_ERRORS):  # The agent's shell can write there too.
                    self.usage = (self.usage or Usage()).plus(usage_of(json.loads(line)))

    def _count_subagent(self, child: str) -> None:
        """Adds what a subagent of version 1 has spent, which its parent's output leaves out."""
        total = usage_of(program.export(self._program, child))
        more = total.beyond(self._subagents.get(child, Usage()))
        self._subagents[child], self.usage = total, (self.usage or Usage()).plus(more)

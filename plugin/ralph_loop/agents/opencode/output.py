"""Reads what OpenCode prints."""

import json
import os
import re
from contextlib import suppress

from ralph_loop.agents import FORMAT_ERRORS, Job, Json, JsonReader, Text, failures
from ralph_loop.agents.opencode import program
from ralph_loop.core import reported
from ralph_loop.core.state import Usage
from ralph_loop.system import files

USAGE_FILE = "opencode-usage.jsonl"  # In version 2, our plugin adds what the output leaves out.

_DENIAL = re.compile(r"rejected permission|prevents you|^Permission denied: |cannot ask the user")


def usage_of(step: Json) -> Usage:
    """Returns what one model call spent."""
    tokens = step["tokens"]
    read, written = tokens["cache"].get("read"), tokens["cache"].get("write")
    prompt = reported.count(tokens["input"], read, written)
    output = reported.count(tokens["output"], tokens["reasoning"])
    return reported.usage(prompt, output, read, written, cost=step.get("cost"))


def is_denial(error: str) -> bool:
    return bool(_DENIAL.search(error))


def describe_error(error: Json) -> str:
    facts = error.get("data", error)  # Version 2 has the facts at the top, under other names.
    message = str(facts.get("message") or error.get("name")).partition("\n    at ")[0]
    status = facts.get("statusCode") or facts.get("status")
    headers = {"retry-after-ms": facts.get("retryAfterMs"), **facts.get("responseHeaders", {})}
    known = failures.facts(status, error.get("name") or error.get("type"), headers)
    body = str(facts.get("responseBody") or facts.get("response", {}).get("body") or "")[:2000]
    return "\n".join(filter(None, [known, body, message]))


class Steps(JsonReader):
    """Follows a turn's model calls. Its reply is what the last one said."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.text = Text()
        self.last_step = False  # The latest model call has ended, and asked for no tool.
        self._step_used_tool = False

    def start_step(self) -> None:
        self.text, self.last_step, self._step_used_tool = Text(), False, False

    def say(self, text: object) -> None:
        if not self._step_used_tool:
            self.text.add("\n" + reported.text(text))

    def use_tool(self, tool: str, arguments: object, error: str) -> None:
        self.text, self._step_used_tool = Text(), True
        self.use(tool, arguments)
        if is_denial(error):
            self.deny(self.activity)

    def end_step(self, step: Json, reason: str) -> None:
        self.more_to_come = self._step_used_tool or reason in ("tool-calls", "unknown")
        self.last_step = not self.more_to_come
        self.spend(usage_of(step))
        self.context_tokens = usage_of(step).tokens

    def spend(self, more: Usage) -> None:
        self.usage = (self.usage or Usage()).plus(more)

    def forget_reply(self) -> None:
        self.text = Text()


class Reader(Steps):
    """Reads `opencode run`."""

    def __init__(self, job: Job, program: str) -> None:
        super().__init__(job)
        self._program = program
        self._unprinted = 0
        self._subagents: dict[str, Usage] = {}

    def take(self, event: Json) -> None:
        self.conversation = self.conversation or reported.text(event.get("sessionID"))
        part = event.get("part", {})
        match event["type"]:
            case "step_start":
                self.finished = False
                self.start_step()
            case "text":
                self.say(part["text"])
            case "tool_use":
                state = part["state"]
                self.use_tool(part["tool"], state.get("input"), state.get("error", ""))
                if part["tool"] == "task":
                    self._count_subagent(state["metadata"]["sessionId"])
            case "step_finish":
                try:
                    self.end_step(part, part["reason"])
                finally:
                    self.finished, self.error = self.last_step, None
                self._count_unprinted()
            case "error":
                self.error = self.noise
                self.error = describe_error(event["error"])

    def close(self, status: int | None) -> None:
        self._take_line()
        self._count_unprinted()
        self.reply = str(self.text)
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
                    self.spend(usage_of(json.loads(line)))

    def _count_subagent(self, child: str) -> None:
        """Adds what a subagent of version 1 has spent, which its parent's output leaves out."""
        total = usage_of(program.export(self._program, child))
        self.spend(total.beyond(self._subagents.get(child, Usage())))
        self._subagents[child] = total

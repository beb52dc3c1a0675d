"""Gemini CLI."""

import json
import os
import re

from ralph_loop.agents import Invocation, Job, Json, JsonReader, Text
from ralph_loop.core import reported
from ralph_loop.core.state import Usage

_READ_TOOLS = ["read_file", "list_directory", "glob", "grep_search"]
_DENIALS = ("policy_violation", "tool_not_registered")


class Gemini:
    name = program = "gemini"
    reports_cost = False

    def invoke(self, job: Job) -> Invocation:
        command = [self.program, "--skip-trust", "--output-format", "stream-json"]
        if job.read_only:
            policy = _rule("*", "deny", 900) + _rule(_READ_TOOLS, "allow", 950)
            command += ["--extensions", "none", "--policy", job.write("oracle.toml", policy)]
        elif job.yolo:
            command += ["--approval-mode", "yolo"]
        else:
            command += ["--approval-mode", "auto_edit", *_worker_policies(job)]
        command += job.option("--model", job.model) + job.option("--resume", job.conversation)
        return Invocation([*command, *job.arguments], job.prompt)

    def reader(self, job: Job) -> "Reader":
        return Reader(job)


def _worker_policies(job: Job) -> list[str]:
    # Leaving plan mode, which the model may do unasked, would switch every permission on.
    policy = _rule(["enter_plan_mode", "exit_plan_mode"], "deny", 900)
    for check in job.checks:
        exact = re.sub(r"[^\w ]", r"\\\g<0>", json.dumps(check, ensure_ascii=False)[1:])
        policy += _rule("run_shell_command", "allow", 1, commandRegex=exact)
    # Naming a policy displaces the user's own, unless they are named too.
    home = os.environ.get("GEMINI_CLI_HOME") or os.path.expanduser("~")
    own = os.path.join(home, ".gemini", "policies")
    return ["--policy", job.write("worker.toml", policy), "--policy", own]


def _rule(tools: object, decision: str, priority: int, **more: str) -> str:
    fields = {"toolName": tools, "decision": decision, "priority": priority, **more}
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in fields.items())
    return "[[rule]]\n" + "".join(lines)


class Reader(JsonReader):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._text = Text()
        self._calls = 1

    def take(self, event: Json) -> None:
        match event:
            case {"type": "init", "session_id": str(conversation)}:
                self.conversation = conversation
            case {"type": "message", "role": "assistant", "content": str(piece)}:
                self._text.add(piece)
            case {"type": "tool_use"}:
                self._text, self._calls = Text(), self._calls + 1
                self.use(event["tool_name"], event.get("parameters"))
            case {"type": "tool_result", "error": {"type": kind}} if kind in _DENIALS:
                self.deny(self.activity)
            case {"type": "error", "message": str(message)}:
                self.noise = message
            case {"type": "result"}:
                self.finished, self.reply = True, str(self._text)
                if event.get("status") != "success":
                    self.error = self.noise
                    self.error = reported.text(event.get("error", {}).get("message")) or self.noise
                self.usage = Usage(reported.count(event["stats"]["total_tokens"]))
                self.context_tokens = self.usage.tokens // self._calls

    def forget_reply(self) -> None:
        self._text = Text()

    def close(self, status: int | None) -> None:
        super().close(status)
        # Its exit status is the HTTP status modulo 256, which its message may leave out.
        if self.error and status and (http := {145: 401, 173: 429, 244: 500, 247: 503}.get(status)):
            self.error += f" (status {http})"

"""OpenCode, through `opencode run`."""

import json
import os
import re
import string

from ralph_loop import prompts
from ralph_loop.agents import Invocation, Job, Json, JsonReader, Text
from ralph_loop.core import reported
from ralph_loop.core.errors import RalphError
from ralph_loop.core.state import Usage
from ralph_loop.system import files

ORACLE_AGENT = "ralph-oracle"
ORACLE_TOOLS = ("read", "grep", "glob")

_NO_ENV_FILES = {"*.env": "deny", "*.env.*": "deny"}
_CONFIG = "OPENCODE_CONFIG_CONTENT"
_SLASH_COMMAND = re.compile(r"/([\w:-]+)(?:\s+(.*))?", re.DOTALL)


class OpenCode:
    name = program = "opencode"
    reports_cost = True

    def invoke(self, job: Job) -> Invocation:
        command = [self.program, "run", "--format", "json", *job.option("--model", job.model)]
        # A conversation with no title costs a model call to name it.
        command += job.option("--session", job.conversation) or ["--title", "ralph-loop"]
        config = _users_config()
        config["experimental"] = {"continue_loop_on_deny": True} | config.get("experimental", {})
        if job.read_only:
            command += ["--agent", ORACLE_AGENT]
            rules = _deny_all_but(ORACLE_TOOLS) | {"read": _NO_ENV_FILES}
            oracle = oracle_definition() | {"permission": rules}
            config["agent"] = config.get("agent", {}) | {ORACLE_AGENT: oracle}
        elif job.yolo:
            command += ["--auto"]
        prompt = job.prompt
        if slash := _SLASH_COMMAND.fullmatch(prompt):
            command, prompt = [*command, "--command", slash[1]], slash[2] or ""
        return Invocation([*command, *job.arguments], prompt, {_CONFIG: json.dumps(config)})

    def reader(self, job: Job) -> "Reader":
        return Reader(job)


def oracle_definition() -> Json:
    reading = {"*": "allow", **_NO_ENV_FILES}
    return {
        "description": "Judges a loop's claim to be done",
        "mode": "primary",  # A subagent, even a hidden one, would be offered to the worker.
        "hidden": True,
        "prompt": prompts.render("oracle_role"),
        "permission": {"*": "deny"} | dict.fromkeys(ORACLE_TOOLS, "allow") | {"read": reading},
    }


def _deny_all_but(tools: tuple[str, ...]) -> Json:
    """Builds rules that deny each name which differs from those in `tools` at some letter.

    The last matching rule wins, so allowing `tools` would undo the user's limits on them.
    """
    letters = string.ascii_lowercase if files.IGNORES_CASE else string.ascii_letters
    starts = {tool[:length] for tool in tools for length in range(len(tool))}
    steps = {start + letter for start in starts for letter in f"{letters}{string.digits}_-"}
    departures = [f"{step}*" for step in steps - starts - set(tools)]
    return dict.fromkeys(sorted([*departures, *starts - {""}, *(f"{t}?*" for t in tools)]), "deny")


def usage_of(step: Json) -> Usage:
    """Returns what one model call spent."""
    tokens = step["tokens"]
    parts = [tokens["input"], tokens["output"], tokens["reasoning"], *tokens["cache"].values()]
    return Usage(reported.count(*parts), reported.amount(step.get("cost")))


def describe_error(error: Json) -> str:
    facts = error.get("data", {})
    message = str(facts.get("message") or error.get("name")).partition("\n    at ")[0]
    if status := facts.get("statusCode"):
        message += f" (status {status})"
    wait = facts.get("responseHeaders", {}).get("retry-after")
    body = str(facts.get("responseBody") or "")[:2000]
    return "\n".join(filter(None, [body, wait and f"retry-after: {wait}", message]))


def _users_config() -> Json:
    try:
        return dict(json.loads(os.environ.get(_CONFIG) or "{}"))
    except (ValueError, TypeError):
        raise RalphError(f"{_CONFIG} must be a plain JSON object. Fix or unset it.") from None


class Reader(JsonReader):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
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
                if re.search("rejected permission|prevents you", part["state"].get("error", "")):
                    self.deny(self.activity)
            case "step_finish":
                unfinished = self._step_used_tool or part["reason"] in ("tool-calls", "unknown")
                self.more_to_come, self.finished, self.error = unfinished, not unfinished, None
                self.usage = (self.usage or Usage()).plus(usage_of(part))
                self.context_tokens = usage_of(part).tokens
            case "error":
                self.error = self.noise
                self.error = describe_error(event["error"])

    def forget_reply(self) -> None:
        self._text = Text()

    def close(self, status: int | None) -> None:
        self._take_line()
        self.reply = str(self._text)
        # It prints no result of its own, and a rejected permission can end the turn early.
        self.finished = self.finished or (status == 0 and bool(self.denied))
        # It exits 1 even after an error that it recovered from.
        super().close(0 if self.finished else status)

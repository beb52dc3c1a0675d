"""Gemini CLI."""

import json
import os
import re
from contextlib import suppress
from typing import ClassVar

from ralph_loop.core import reported
from ralph_loop.core.settings import Strategy
from ralph_loop.hosts.hooked import dialect
from ralph_loop.hosts.hooked.dialect import Answer, Files, HookCall, Json, TranscriptUpdate
from ralph_loop.hosts.hooked.hook_state import HookState
from ralph_loop.system import files

_LEFT_PLAN = "User has manually exited Plan Mode."
_PLAN_ERROR = re.compile(
    r"Tool execution denied by policy\. You are (?:already )?in Plan Mode|Access denied: plan path"
)


class Gemini(dialect.Dialect):
    name, title, home_variable = "gemini", "Gemini CLI", "GEMINI_CLI_HOME"
    markers = (b'"gemini"', b'"info"', b'"error"', _LEFT_PLAN.encode())
    strategies = tuple(Strategy)
    prompt_bytes = 4 << 20  # It has no limit, and could not read a file outside the project.
    needs_trusted_folder = settings_have_comments = hides_plan_mode = True
    answered_marker = b'"functionResponse"'
    while_verifying: ClassVar[Json] = {"name": "ralph-loop checks"}

    def parse(self, payload: Json) -> HookCall | None:
        # The reply in the payload piles up over the whole loop, and garbles what was streamed.
        text = None if "prompt_response" in payload else payload.get("prompt", "")
        folder = os.environ.get("GEMINI_PROJECT_DIR") or payload["cwd"]
        # The id in the payload can change for some seconds after launch. The transcript's stays.
        transcript, current = payload.get("transcript_path") or "", payload["session_id"]
        call = HookCall(_recorded_id(transcript) or current, folder, transcript, text)
        return call._replace(successor=current)

    def scan(self, entry: Json, update: TranscriptUpdate, payload: Json) -> None:
        planning = _sign_of_plan_mode(entry)
        if planning is not None and entry["timestamp"] >= payload.get("launched", ""):
            # Before a start, only a way out counts: after /plan, leaving is not recorded.
            update.planning = planning and (update.planning or "launched" not in payload)
        match entry:
            case {"type": "gemini", "content": content}:
                parts = [{"text": content}] if isinstance(content, str) else content
                text = "".join(part.get("text", "") for part in parts if not part.get("thought"))
                update.reply = "" if entry.get("toolCalls") else text
                update.interruption, update.model = "", reported.text(entry.get("model"))
                update.denied += map(_describe, filter(_was_denied, entry.get("toolCalls") or []))
                for call in entry.get("toolCalls") or []:
                    update.tool_calls[str(call.get("id"))] = _describe(call)
                used = entry["tokens"]
                prompt = reported.count(used.get("input"), used.get("tool"))
                output = reported.count(used.get("output"), used.get("thoughts"))
                usage = reported.usage(prompt, output, used.get("cached"), model=update.model)
                update.usage[str(entry["id"])] = usage._replace(
                    tokens=reported.count(used["total"])
                )
            case {"type": "info", "content": "Request cancelled."}:
                update.interruption = "The turn was interrupted."
            case {"type": "error", "content": str(error)}:
                update.interruption = f"Gemini CLI reported: {error[:300]}"

    def asked_for(self, payload: Json, update: TranscriptUpdate) -> str:
        if payload.get("notification_type") != "ToolPermission":
            return ""
        details = payload.get("details") or {}
        return str(details.get("command") or details.get("title") or "a tool")

    def in_plan_mode(self, payload: Json, call: HookCall) -> bool:
        """No hook is told the mode. It is that at launch, unless the transcript shows its end."""
        from datetime import UTC, datetime

        from ralph_loop.system import identity

        words, launched = identity.launch_of(identity.host_pid())
        update = TranscriptUpdate()
        if self._mode_at_launch(words, call.folder) == "plan":
            # It may have been left in another conversation, before a /clear.
            update.planning = not _has_sibling_since(call.transcript, launched)
        since = {"launched": datetime.fromtimestamp(launched, UTC).isoformat()}
        return HookState().read_new(self, call.transcript, update, since).planning

    def _mode_at_launch(self, words: list[str], project: str) -> str:
        from ralph_loop.system import jsonc

        general: Json = {}
        for path in self.settings_in_force(project):
            with suppress(ValueError, TypeError, AttributeError):  # Gemini CLI reports such a file.
                general |= jsonc.loads(files.read_or_empty(path)).get("general", {})
        match general:
            case {"plan": {"enabled": False}}:
                return "default"
        if given := re.search(r"\0--approval-?[mM]ode[=\0](\w+)", "\0".join(words)):
            return given[1]
        return "yolo" if {"-y", "--yolo"} & {*words} else str(general.get("defaultApprovalMode"))

    def subagent_folder(self, call: HookCall) -> str:
        return os.path.join(os.path.dirname(call.transcript), call.successor)

    def reply(self, event: str, answer: Answer) -> list[Json]:
        (reply,) = super().reply(event, answer)
        if answer.fresh and self.events[event] == dialect.STOP:
            reply["hookSpecificOutput"] = {"hookEventName": event, "clearContext": True}
        return [reply]

    def folder(self, project: str | None) -> str:
        return super().folder(project or os.environ.get(self.home_variable))  # It names the parent.

    def settings_file(self, project: str | None) -> str:
        return os.path.join(self.folder(project), "settings.json")

    def command_files(self, project: str | None, name: str, about: str, body: str) -> Files:
        prompt = body.replace("$ARGUMENTS", "{{args}}")
        text = f"description = {json.dumps(about)}\nprompt = {json.dumps(prompt)}\n"
        return {os.path.join(self.folder(project), "commands", f"{name}.toml"): text}

    def hook_entry(self, fields: Json, words: list[str], project: str | None) -> Json:
        from ralph_loop.system import shells

        return {"hooks": [fields | {"command": shells.native_line(words)}]}


def _recorded_id(transcript: str) -> str:
    if not os.path.isfile(transcript):
        return ""
    with open(transcript, "rb") as file:
        found = re.match(rb'\{"sessionId":"([\w-]+)"', file.read(200))
    return found[1].decode() if found else ""


def _sign_of_plan_mode(entry: Json) -> bool | None:
    """Says whether an entry shows plan mode to be on or off."""
    match entry:
        case {"type": "user", "content": [{"text": str(text)}]} if text.startswith(_LEFT_PLAN):
            return False
    for call in reversed(entry.get("toolCalls") or []):
        match call.get("name"), _response(call):
            case "exit_plan_mode", {"output": str(text)} if text.startswith("Plan approved"):
                return False
            case _, {"error": str(why)} if _PLAN_ERROR.match(why):
                return True
    return None


def _has_sibling_since(transcript: str, moment: float) -> bool:
    folder, own = os.path.split(transcript)
    found = os.scandir(folder) if os.path.isdir(folder) else ()
    return any(f.name != own and f.is_file() and f.stat().st_mtime > moment for f in [*found])


def _describe(call: Json) -> str:
    return reported.tool_call(call["name"], call.get("args"))


def _was_denied(call: Json) -> bool:
    why = reported.text(_response(call).get("error"))
    return "User denied" in why or "denied by policy" in why


def _response(call: Json) -> Json:
    match call.get("result"):
        case [{"functionResponse": {"response": dict(response)}}, *_]:
            return response
    return {}


DIALECT = Gemini()

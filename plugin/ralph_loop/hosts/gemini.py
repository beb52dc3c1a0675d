"""Gemini CLI."""

import json
import os
from typing import ClassVar

from ralph_loop.core import reported
from ralph_loop.core.settings import Strategy
from ralph_loop.hosts.hooked import dialect
from ralph_loop.hosts.hooked.dialect import Answer, Files, HookCall, Json, TranscriptUpdate


class Gemini(dialect.Dialect):
    name, title, home_variable = "gemini", "Gemini CLI", "GEMINI_CLI_HOME"
    markers = (b'"gemini"', b'"info"', b'"error"')
    strategies = tuple(Strategy)
    prompt_bytes = 4 << 20  # It has no limit, and could not read a file outside the project.
    needs_trusted_folder = settings_have_comments = True
    answered_marker = b'"functionResponse"'
    while_verifying: ClassVar[Json] = {"name": "ralph-loop checks"}

    def parse(self, payload: Json) -> HookCall | None:
        # The reply in the payload piles up over the whole loop, and garbles what was streamed.
        text = None if "prompt_response" in payload else payload.get("prompt", "")
        folder = os.environ.get("GEMINI_PROJECT_DIR") or payload["cwd"]
        return HookCall(payload["session_id"], folder, payload.get("transcript_path") or "", text)

    def scan(self, entry: Json, update: TranscriptUpdate, payload: Json) -> None:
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

    def subagent_folder(self, call: HookCall) -> str:
        return os.path.join(os.path.dirname(call.transcript), call.conversation)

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


def _describe(call: Json) -> str:
    return reported.tool_call(call["name"], call.get("args"))


def _was_denied(call: Json) -> bool:
    match call.get("result"):
        case [{"functionResponse": {"response": {"error": str(why)}}}, *_]:
            return "User denied" in why or "denied by policy" in why
    return False


DIALECT = Gemini()

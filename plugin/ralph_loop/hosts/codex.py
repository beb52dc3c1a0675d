"""Codex. It has no custom slash commands, so ours are skills: `$ralph-loop`."""

import json
import os
from typing import ClassVar

from ralph_loop.core import reported
from ralph_loop.hosts.hooked import dialect
from ralph_loop.hosts.hooked.dialect import Files, HookCall, Json, TranscriptUpdate
from ralph_loop.hosts.hooked.hook_state import HookState
from ralph_loop.system import files

_KINDS = ("input", "output", "cached_input", "cache_write_input")
_UNLISTED = """\
# Keeps this skill out of the model's requests. See ralph-loop doctor.
policy:
  allow_implicit_invocation: false
"""


class Codex(dialect.Dialect):
    name, title, home_variable = "codex", "Codex", "CODEX_HOME"
    prefix = "$"
    markers = (
        b'"token_count"',
        b'"turn_aborted"',
        b'"task_complete"',
        b'"task_started"',
        b'"declined"',
        b'_call"',
        b'"spawn_agent"',
        b'"turn_context"',
    )
    answered_marker = b'_call_output"'
    while_verifying: ClassVar[Json] = {"statusMessage": "ralph-loop: checking the work; Esc pauses"}

    def parse(self, payload: Json) -> HookCall | None:
        if payload.get("agent_id"):
            return None
        return HookCall(
            conversation=payload["session_id"],
            folder=payload["cwd"],
            transcript=payload.get("transcript_path") or "",
            text=payload.get("prompt") or payload.get("last_assistant_message") or "",
            turn=payload.get("turn_id", ""),
            model=payload.get("model", ""),
        )

    def scan(self, entry: Json, update: TranscriptUpdate, payload: Json) -> None:
        match entry.get("payload"):
            case {
                "type": "token_count",
                "info": {"last_token_usage": last, "total_token_usage": total},
            }:
                counts = (last.get(f"{kind}_tokens") for kind in _KINDS)
                used = reported.usage(*counts)._replace(tokens=reported.count(last["total_tokens"]))
                update.usage[str(total["total_tokens"])] = used._replace(model=update.model)
                update.interruption = ""
            case {"type": "function_call", "call_id": call, "name": name, "arguments": arguments}:
                update.tool_calls[call] = reported.tool_call(name, json.loads(arguments))
            case {"type": "custom_tool_call", "call_id": call, "name": name, "input": text}:
                update.tool_calls[call] = reported.tool_call(name, text)
            case {"item": {"tool": "spawn_agent", "receiver_thread_ids": threads}}:
                update.subagents += [path for each in threads for path in self._transcripts(each)]
            case {"turn_id": _, "model": str(model)}:
                update.model = model
            case {"type": "task_started", "collaboration_mode_kind": mode}:
                update.planning = mode == "plan"
            case {"type": "item_completed", "item": {"status": "declined"} as item}:
                command = item.get("command") or [""]
                update.denied.append(reported.tool_call(item["type"], command[-1]))
            case {"type": "turn_aborted"}:
                update.interruption = "The turn was interrupted."
            case {"type": "task_complete"}:  # A whole loop is one task.
                update.interruption = "Codex ended the turn, with an error or without our hook."

    def _transcripts(self, thread: str) -> list[str]:
        from glob import escape, glob

        days = os.path.join(escape(self.folder(None)), "sessions", "*", "*", "*")
        return glob(os.path.join(days, f"rollout-*-{escape(thread)}.jsonl"))

    def asked_for(self, payload: Json, update: TranscriptUpdate) -> str:
        return reported.tool_call(payload["tool_name"], payload.get("tool_input"))

    def in_plan_mode(self, payload: Json, call: HookCall) -> bool:
        return HookState().read_new(self, call.transcript, TranscriptUpdate(), payload).planning

    def hook_entry(self, fields: Json, words: list[str], project: str | None) -> Json:
        from ralph_loop.system import shells

        if not shells.IS_POSIX:  # There it runs hooks through PowerShell.
            fields = fields | {"commandWindows": shells.powershell_line(words)}
        return super().hook_entry(fields, words, project)

    def settings_file(self, project: str | None) -> str:
        return os.path.join(self.folder(project), "hooks.json")

    def command_files(self, project: str | None, name: str, about: str, body: str) -> Files:
        # We avoid ~/.agents/skills, because other hosts list what is there to their models.
        skill = os.path.join(self.folder(project), "skills", name)
        text = dialect.with_front_matter(body.partition("\n")[2], name=name, description=about)
        return {
            os.path.join(skill, "agents", "openai.yaml"): _UNLISTED,
            os.path.join(skill, "SKILL.md"): text,
        }

    def manual_steps(self, project: str | None) -> str:
        config = files.read_or_empty(os.path.join(self.folder(None), "config.toml"))
        if f"{self.settings_file(project)}:stop:" in config:
            return ""
        where = " in this project" if project else ""
        return (
            "Codex runs no hook that you have not reviewed, and `codex exec` does not say so. "
            f"Start codex{where} and trust the ralph-loop hooks."
        )


DIALECT = Codex()

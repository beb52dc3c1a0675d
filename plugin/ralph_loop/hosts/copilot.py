"""GitHub Copilot CLI."""

import os
from typing import ClassVar

from ralph_loop.core import reported
from ralph_loop.hosts.hooked import dialect
from ralph_loop.hosts.hooked.dialect import Answer, Files, HookCall, Json, TranscriptUpdate
from ralph_loop.hosts.hooked.hook_state import HookState

_LOGINS = ("COPILOT_PROVIDER_BASE_URL", "COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN")
_PLAN = "[[PLAN]] "  # In plan mode it puts this before what was typed.


class Copilot(dialect.Dialect):
    name, title, home_variable = "copilot", "Copilot CLI", "COPILOT_HOME"
    markers = (
        b'"assistant.message"',
        b'"session.',
        b'"hook.start"',
        b'"abort"',
        b'"denied"',
        b'"rejected"',
    )
    answered_marker = b'"permission.completed"'
    settings_base: ClassVar[Json] = {"version": 1}
    continuations = 8
    queues_continuations = transcript_lags = needs_trusted_folder = True
    limits_note = "Copilot CLI allows 8 continuations in a row, and the loop pauses there."

    def parse(self, payload: Json) -> HookCall | None:
        if payload.get("agentId") or payload.get("parentAgentId"):
            return None
        session = payload["sessionId"]
        usual = os.path.join(self.folder(None), "session-state", session, "events.jsonl")
        transcript = payload.get("transcriptPath") or usual
        prompt = payload.get("prompt")
        return HookCall(session, payload["cwd"], transcript, prompt and prompt.removeprefix(_PLAN))

    def scan(self, entry: Json, update: TranscriptUpdate, payload: Json) -> None:
        match entry:
            case {"type": "session.usage_record", "data": {"usage": usage}}:
                kinds = ("input", "output", "cacheRead", "cacheWrite")
                used = reported.usage(*(usage.get(f"{kind}Tokens") for kind in kinds))
                model = reported.text(usage.get("model"))
                update.usage[str(entry["id"])] = used._replace(model=model)
            case {"agentId": str()}:  # This entry is a subagent's.
                pass
            case {"type": "assistant.message", "data": message}:
                update.in_tool = bool(message.get("toolRequests"))
                for call in message.get("toolRequests") or []:
                    described = reported.tool_call(call["name"], call.get("arguments"))
                    update.tool_calls[call["toolCallId"]] = described
                update.reply = "" if update.in_tool else reported.text(message.get("content"))
                update.interruption, update.model = "", reported.text(message.get("model"))
            case {"data": {"error": {"code": "denied" | "rejected"}, "toolCallId": call}}:
                update.denied.append(update.tool_calls[call])
            case {"type": "hook.start", "data": {"input": call}}:
                update.current |= call["timestamp"] == payload["timestamp"]
            case {"type": "session.mode_changed", "data": change}:
                update.planning = change["newMode"] == "plan"
            case {"type": "abort"}:
                update.interruption = "The turn was interrupted."
            case {"type": "session.error", "data": error}:
                update.interruption = f"Copilot CLI reported: {error['message'][:300]}"

    def asked_for(self, payload: Json, update: TranscriptUpdate) -> str:
        asks = payload.get("notification_type") == "permission_prompt"
        return str(payload.get("message") or "a tool") if asks else ""

    def progress(self, step: str, loop_id: str) -> list[Json]:
        text = (
            f"{step}\nEsc does not stop this step. In a terminal, ralph-loop pause {loop_id} "
            f"pauses the loop after it, and ralph-loop cancel {loop_id} ends it at once."
        )
        return [{"type": "progress", "message": text, "temporary": True}]

    def reply(self, event: str, answer: Answer) -> list[Json]:
        if answer.withhold:
            return [{"handled": True, "responseContent": answer.message}]
        lines = [{"type": "progress", "message": line} for line in answer.message.splitlines()]
        if not answer.prompt:
            return [*lines, {}]
        if self.events[event] == dialect.STOP:
            return [*lines, {"decision": "block", "reason": answer.prompt}]
        return [*lines, {"additionalContext": answer.prompt}]

    def in_plan_mode(self, payload: Json, call: HookCall) -> bool:
        if payload.get("prompt", "").startswith(_PLAN):
            return True
        return HookState().read_new(self, call.transcript, TranscriptUpdate(), payload).planning

    def oracle_problem(self, host_pid: int) -> str | None:
        import psutil

        # Only the names are read, so a value that the host hides from hooks stays hidden.
        for name in set(_LOGINS) & psutil.Process(host_pid).environ().keys() - os.environ.keys():
            return f"Copilot CLI withholds {name} from hooks."
        return None

    def folder(self, project: str | None) -> str:
        return os.path.join(project, ".github") if project else super().folder(None)

    def settings_file(self, project: str | None) -> str:
        return os.path.join(self.folder(project), "hooks", "ralph-loop.json")

    def command_files(self, project: str | None, name: str, about: str, body: str) -> Files:
        fields = {"name": name, "description": about, "disable_model_invocation": True}
        path = os.path.join(self.folder(project), "skills", name, "SKILL.md")
        return {path: dialect.with_front_matter(body, **fields)}

    def hook_entry(self, fields: Json, words: list[str], project: str | None) -> Json:
        from ralph_loop.system import shells

        bash, powershell = dialect.shell_line(words), shells.powershell_line(words)
        return fields | {"bash": bash, "powershell": powershell}


DIALECT = Copilot()

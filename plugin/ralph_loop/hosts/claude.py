"""Claude Code."""

import json
import os
import re
from typing import ClassVar

from ralph_loop.core import reported
from ralph_loop.core.errors import CannotStart
from ralph_loop.hosts.hooked import dialect
from ralph_loop.hosts.hooked.dialect import Answer, Files, HookCall, Json, TranscriptUpdate
from ralph_loop.system import files

_NO_LOGIN = (
    "claude is not logged in when a hook starts it: hosts keep keys such as "
    "CLAUDE_CODE_OAUTH_TOKEN from their hooks."
)
_CAP = "CLAUDE_CODE_STOP_HOOK_BLOCK_CAP"
# These background commands never end, so the loop must not wait for them.
_NEVER_ENDS = (
    r"(?:(?<![\w/-])|(?<=\s--)|(?<=\./))"
    r"(?:dev|serve|server|runserver|start|watch|nodemon|uvicorn|gunicorn)(?![\w/])|tail -[fF]"
)


class Claude(dialect.Dialect):
    name, title, home_variable = "claude", "Claude Code", "CLAUDE_CONFIG_DIR"
    markers = (
        b'"assistant"',
        b'"queue-operation"',
        b"[Request interrupted by user",
        b'"toolDenialKind"',
    )
    answered_marker = b'"tool_result"'
    while_verifying: ClassVar[Json] = {"statusMessage": "ralph-loop: checking the work; Esc pauses"}
    tools_reset_continuations = True

    def __init__(self) -> None:
        cap = os.environ.get(_CAP, "")
        self.continuations = int(cap) if cap.isdecimal() else 8
        if self.continuations:
            self.limits_note = (
                f"Claude Code allows {self.continuations} continuations in a row with no tool "
                "call, and the loop pauses there."
            )

    def parse(self, payload: Json) -> HookCall | None:
        # Copilot runs the hooks in a project's Claude settings too.
        own = os.environ.get("CLAUDE_CODE_SESSION_ID") == payload.get("session_id", "")
        if payload.get("agent_id") or ("COPILOT_CLI" in os.environ and not own):
            return None
        running = [t for t in payload.get("background_tasks", []) if t.get("status") == "running"]
        tasks = [task for task in running if not re.search(_NEVER_ENDS, task.get("command", ""))]
        prompt = payload.get("prompt", "")
        return HookCall(
            conversation=payload["session_id"],
            folder=os.environ.get("CLAUDE_PROJECT_DIR") or payload["cwd"],  # A `cd` changes `cwd`.
            transcript=payload.get("transcript_path") or "",
            text=prompt or payload.get("last_assistant_message", ""),
            turn=payload.get("prompt_id", ""),
            model=payload.get("model", ""),
            by_machine=prompt.startswith("<task-notification>"),
            background=tuple(task.get("description") or task["type"] for task in tasks),
            subagents=any(task["type"] == "subagent" for task in tasks),
        )

    def scan(self, entry: Json, update: TranscriptUpdate, payload: Json) -> None:
        match entry:
            case {"type": "assistant", "message": message}:
                update.interruption = ""
                for call in (part for part in message["content"] if part["type"] == "tool_use"):
                    update.used_tool = True
                    described = reported.tool_call(call.get("name"), call.get("input"))
                    update.tool_calls[str(call.get("id"))] = described
                used = reported.claude_usage(message["usage"], message.get("model"))
                update.usage[str(message["id"])] = used
            case {"toolDenialKind": str(), "message": {"content": [{"tool_use_id": call}]}}:
                update.denied.append(update.tool_calls[call])
            case {"type": "queue-operation", "content": str(typed)}:
                # A command typed during a loop is only queued, for as long as the loop lasts.
                if typed.split()[:1] == ["/cancel-ralph"]:
                    update.cancel_queued = entry["operation"] == "enqueue"
            case {"type": "user", "message": {"content": [{"type": "text", "text": str(text)}]}}:
                if text.startswith("[Request interrupted by user"):
                    update.interruption = "The turn was interrupted."

    def asked_for(self, payload: Json, update: TranscriptUpdate) -> str:
        if payload.get("notification_type") != "permission_prompt":
            return ""
        return next(reversed(update.tool_calls.values()), "a tool")

    def reply(self, event: str, answer: Answer) -> list[Json]:
        if answer.withhold:
            return super().reply(event, answer)
        # A block would send the prompt twice, and show it as an error.
        return [dialect.with_context(event, answer)]

    def oracle_problem(self, host_pid: int) -> str | None:
        import shutil

        from ralph_loop.system import processes

        command = [shutil.which(self.name) or self.name, "auth", "status"]
        try:
            logged_in = json.loads(processes.run(command, os.getcwd(), 20).stdout)["loggedIn"]
        except (CannotStart, ValueError, LookupError):
            return None  # If it is not logged in after all, the oracle's own failure will say so.
        return None if logged_in else _NO_LOGIN

    def subagent_folder(self, call: HookCall) -> str:
        return os.path.join(call.transcript.removesuffix(".jsonl"), "subagents")

    def readable_folder(self, call: HookCall) -> str | None:
        session = call.transcript.removesuffix(".jsonl")
        return os.path.join(session, "tool-results") if session else None

    def settings_file(self, project: str | None) -> str:
        # A project gets the local file, because the hook names this machine's Python.
        name = "settings.local.json" if project else "settings.json"
        return os.path.join(self.folder(project), name)

    def command_files(self, project: str | None, name: str, about: str, body: str) -> Files:
        text = dialect.with_front_matter(body, description=about, disable_model_invocation=True)
        return {os.path.join(self.folder(project), "commands", f"{name}.md"): text}

    def hook_entry(self, fields: Json, words: list[str], project: str | None) -> Json:
        if project:  # Copilot would run `command` without its `args`.
            return super().hook_entry(fields, words, project)
        return {"hooks": [fields | {"command": words[0], "args": words[1:]}]}

    def settings_in_force(self, project: str) -> list[str]:
        shared = os.path.join(self.folder(project), "settings.json")
        return [self.settings_file(None), shared, self.settings_file(project)]

    def conflict(self, project: str) -> tuple[str, str] | None:
        texts = map(files.read_or_empty, self.settings_in_force(project))
        pattern = r'"(ralph-(?:loop|wiggum)@[^"]+)"\s*:\s*(true|false)'
        states = dict(pair for text in texts for pair in re.findall(pattern, text))
        for plugin in (plugin for plugin in states if states[plugin] == "true"):
            finding = f"The plugin {plugin} also has commands named /ralph-loop and /cancel-ralph."
            return finding, f"To keep them apart, run: claude plugin disable {plugin}"
        return None


DIALECT = Claude()

"""Codex."""

import os
import re

from ralph_loop.agents import (
    Invocation,
    Job,
    Json,
    JsonReader,
    apart,
    codex_permissions,
    codex_server,
    settings,
)
from ralph_loop.core import reported
from ralph_loop.system import processes
from ralph_loop.system.sandbox import places

_NOT_TOOLS = ("agent_message", "reasoning", "error", "todo_list")
# These features act outside its sandbox, or carry text from the worker.
_NOT_FOR_ORACLE = (
    "hooks", "plugins", "apps", "memories", "browser_use", "computer_use", "image_generation",
    "skill_mcp_dependency_install",
)  # fmt: skip
_SETTINGS = re.compile(r"(?:(?:-c|--config|--enable|--disable)[=\0][^\0]*\0)*")
_PROFILE = "ralph-loop-oracle"


class Codex:
    name = program = "codex"
    reports_cost = False

    def invoke(self, job: Job) -> Invocation:
        arguments = [*job.arguments, *job.profile]
        if _takes_server(job):
            return Invocation([self.program, *codex_server.COMMAND, *arguments], "")
        command = [self.program, "exec", "--json", "--skip-git-repo-check"]
        if job.read_only:
            command += _oracle_options(job)
        elif job.yolo:
            command += ["--dangerously-bypass-approvals-and-sandbox"]
        elif not (job.profile or codex_permissions.names_sandbox(job.arguments)):
            command += ["--sandbox", "workspace-write"]
        command += [*job.option("--model", job.model), *arguments]
        return apart(job, [*command, *job.option("resume", job.conversation), "-"])

    def reader(self, job: Job) -> JsonReader:
        return codex_server.Client(job) if _takes_server(job) else Reader(job)


def _takes_server(job: Job) -> bool:
    """Only `codex exec` logs in with CODEX_API_KEY, and has options other than settings."""
    only_settings = _SETTINGS.fullmatch("".join(f"{each}\0" for each in job.arguments))
    has_key = processes.environment().get("CODEX_API_KEY")
    return bool(only_settings) and not (job.read_only or has_key)


def _oracle_options(job: Job) -> list[str]:
    own, root = codex_permissions.users_settings(), job.start.root if job.start else os.getcwd()
    trusted = codex_permissions.is_trusted(own, root)
    project = settings.at_start(job.start, ".codex/config.toml") if trusted else []
    servers = [name for _, each in own for name in settings.get(each, dict, "mcp_servers")]
    config: Json = {
        "approval_policy": "never",
        "project_root_markers": [],
        "features": dict.fromkeys(_NOT_FOR_ORACLE, False),
        "mcp_servers": {name: {"enabled": False} for name in servers},
    }
    if model := settings.last(project, "model"):
        config["model"] = model
    denied = codex_permissions.denied_in([*own, *project], root)
    # It starts among our records, and a worktree lies there too.
    denied += [path for path in codex_permissions.hidden() if path not in places.ours()]
    if denied or "forbidden" in codex_permissions.rules():
        # While any path is denied, no allow rule lets a command out of the sandbox.
        denied.append(job.write("denied", ""))
        profile = {"extends": ":read-only", "filesystem": codex_permissions.denying(denied)}
        config |= codex_permissions.selecting(_PROFILE, profile)
        options = []
    else:
        options = ["--sandbox", "read-only", "--ignore-rules"]
    return ["--ephemeral", *options, *codex_permissions.options(config)]


class Reader(JsonReader):
    calls, _item = 1, None

    def take(self, event: Json) -> None:
        match event:
            case {"type": "thread.started", "thread_id": str(conversation)}:
                self.conversation = conversation
            case {"type": "item.completed", "item": {"type": "agent_message", "text": text}}:
                self.reply = reported.text(text)
            case {"type": kind, "item": item} if item["type"] not in _NOT_TOOLS:
                if item.get("id") != self._item or not self._item:  # It comes at its start and end.
                    self._item = item.get("id")
                    self.use(item["type"].replace("_", " "), item.get("command"))
                if kind == "item.completed":
                    self.calls += 1
                if item.get("status") == "declined":
                    self.deny(self.activity)
            case {"type": "turn.completed"}:
                self.finished, self.error = True, None
                used = event["usage"]
                kinds = ("input", "output", "cached_input", "cache_write_input")
                total = reported.usage(*(used.get(f"{kind}_tokens") for kind in kinds))
                self.usage = total.beyond(self.job.counted)
                self.context_tokens = self.usage.tokens // self.calls
            case {"type": "turn.failed"}:
                self.finished, self.error = True, self.noise
                self.error = str(event["error"]["message"])
            case {"type": "error", "message": str(message)}:
                self.noise = self.activity = message  # It may still recover.

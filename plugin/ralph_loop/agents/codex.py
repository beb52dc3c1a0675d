"""Codex."""

import glob
import json
import os
import re

from ralph_loop.agents import Invocation, Job, Json, JsonReader, apart, codex_server, settings
from ralph_loop.core import reported
from ralph_loop.system import files, processes

_NOT_TOOLS = ("agent_message", "reasoning", "error", "todo_list")
# These features act outside its sandbox, or carry text from the worker.
_NOT_FOR_ORACLE = (
    "hooks", "plugins", "apps", "memories", "browser_use", "computer_use", "image_generation",
    "skill_mcp_dependency_install",
)  # fmt: skip
_SETTINGS = re.compile(r"(?:(?:-c|--config|--enable|--disable)[=\0][^\0]*\0)*")
_SYSTEM_CONFIG = "/etc/codex/config.toml"
_PROFILE = "ralph-loop-oracle"


class Codex:
    name = program = "codex"
    reports_cost = False

    def invoke(self, job: Job) -> Invocation:
        if _takes_server(job):
            return Invocation([self.program, *codex_server.COMMAND, *job.arguments], "")
        command = [self.program, "exec", "--json", "--skip-git-repo-check"]
        if job.read_only:
            command += _oracle_options(job)
        elif job.yolo:
            command += ["--dangerously-bypass-approvals-and-sandbox"]
        elif not {"-s", "--sandbox"} & {argument.partition("=")[0] for argument in job.arguments}:
            command += ["--sandbox", "workspace-write"]
        command += [*job.option("--model", job.model), *job.arguments]
        return apart(job, [*command, *job.option("resume", job.conversation), "-"])

    def reader(self, job: Job) -> JsonReader:
        return codex_server.Client(job) if _takes_server(job) else Reader(job)


def _takes_server(job: Job) -> bool:
    """Only `codex exec` logs in with CODEX_API_KEY, and has options other than settings."""
    only_settings = _SETTINGS.fullmatch("".join(f"{each}\0" for each in job.arguments))
    has_key = processes.environment().get("CODEX_API_KEY")
    return bool(only_settings) and not (job.read_only or has_key)


def _oracle_options(job: Job) -> list[str]:
    home = os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex")
    paths = (_SYSTEM_CONFIG, os.path.join(home, "config.toml"))
    own = [("", settings.parse(path, files.read_or_empty(path))) for path in paths]
    project = settings.at_start(job.start, ".codex/config.toml") if _is_trusted(job, own) else []
    servers = [name for _, each in own for name in settings.get(each, dict, "mcp_servers")]
    config: Json = {
        "approval_policy": "never",
        "project_root_markers": [],
        "features": dict.fromkeys(_NOT_FOR_ORACLE, False),
        "mcp_servers": {name: {"enabled": False} for name in servers},
    }
    if model := settings.last(project, "model"):
        config["model"] = model
    denied = _denied_paths([*own, *project], job.start.root if job.start else os.getcwd())
    rules = glob.glob(os.path.join(glob.escape(home), "rules", "*.rules"))
    if denied or any("forbidden" in files.read_or_empty(path) for path in rules):
        # While any path is denied, no allow rule lets a command out of the sandbox.
        denied.append(job.write("denied", ""))
        profile = {"extends": ":read-only", "filesystem": dict.fromkeys(denied, "deny")}
        config |= {"default_permissions": _PROFILE, "permissions": {_PROFILE: profile}}
        options = []
    else:
        options = ["--sandbox", "read-only", "--ignore-rules"]
    return ["--ephemeral", *options, *(f"--config={key}={_toml(config[key])}" for key in config)]


def _is_trusted(job: Job, own: list[tuple[str, Json]]) -> bool:
    root = job.start.root if job.start else ""
    return settings.last(own, "projects", root, "trust_level") == "trusted"


def _denied_paths(layers: list[tuple[str, Json]], root: str) -> list[str]:
    """Lists what the user's permission profile, or one that it extends, lets no command read."""
    name, seen, denied = settings.last(layers, "default_permissions"), set(), []
    while name and name not in seen:
        seen.add(name)
        for _, layer in layers:
            for base, access in settings.get(
                layer, dict, "permissions", name, "filesystem"
            ).items():
                folder = root if base.endswith("_roots") else base
                below = access if isinstance(access, dict) else {"": access}
                paths = (path for path in below if below[path] in ("deny", "none"))
                denied += [os.path.normpath(os.path.join(folder, path)) for path in paths]
        name = settings.last(layers, "permissions", name, "extends")
    return denied


def _toml(value: object) -> str:
    if not isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    return "{" + ",".join(f"{_toml(key)}={_toml(item)}" for key, item in value.items()) + "}"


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

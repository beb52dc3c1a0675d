"""Gemini CLI, through the Agent Client Protocol. Its other modes rewrite an `@word` in a prompt."""

import json
import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ralph_loop import agents
from ralph_loop.agents import FORMAT_ERRORS, Invocation, Job, Json, PlainReader, acp, settings
from ralph_loop.core import reported
from ralph_loop.core.errors import RalphError
from ralph_loop.core.state import ITERATION, Usage
from ralph_loop.system import files, paths, processes, shells

# Leaving plan mode, which the model may do unasked, would switch every permission on.
_PLAN_TOOLS = ["enter_plan_mode", "exit_plan_mode"]
# Allowing the reading tools instead would outrank the user's own deny rules for them. A tool that
# is missing here has to ask, and is refused.
_NOT_FOR_ORACLE = [
    *_PLAN_TOOLS, "run_shell_command", "write_file", "replace", "save_memory", "web_fetch",
    "google_web_search", "invoke_agent", "activate_skill", "write_todos", "update_topic",
    "list_background_processes", "read_background_output", "mcp_*", "discovered_tool_*",
]  # fmt: skip
# In an untrusted folder it loads none of the project's settings, hooks, skills or instructions.
_DISTRUST = {
    "GEMINI_CLI_TRUST_WORKSPACE": "false",
    "GEMINI_SYSTEM_MD": "false",
    "GEMINI_WRITE_SYSTEM_MD": "false",
    "GEMINI_SANDBOX": "false",  # Its sandbox is built from the project's files.
}
# Even there it takes these from today's .env, unless they are set already.
_FROM_ENV_FILE = (
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "GOOGLE_CLOUD_PROJECT",
    "GOOGLE_CLOUD_LOCATION",
)
_PROVIDER = re.compile(
    r"GEMINI_(?:API_KEY\w*|MODEL|CLI_CUSTOM_HEADERS)|GOOGLE_\w+|CODE_ASSIST_\w+|(?i:\w+_proxy)"
)
_NO_BROWSER = {"NO_BROWSER": "true"}
_SHELL_SCRIPT = "gemini-shell.sh"
_SLASH_COMMAND = re.compile(r"/[\w:-]+(?:\s|$)")


class Gemini:
    name = program = "gemini"
    reports_cost = False

    def invoke(self, job: Job) -> Invocation:
        if job.read_only:
            return self._oracle(job)
        command = [self.program, "--skip-trust", *job.option("--model", job.model)]
        command += ["--approval-mode", "yolo" if job.yolo else "auto_edit"]
        command += [] if job.yolo else _denying(_PLAN_TOOLS)
        if _SLASH_COMMAND.match(job.prompt):  # The protocol has none of the user's commands.
            command += ["--output-format", "json", *job.option("--resume", job.conversation)]
            return Invocation([*command, *job.arguments], job.prompt)
        script = re.sub(r"[$`\\]", r"\\\g<0>", os.path.join(job.scratch, _SHELL_SCRIPT))
        variables = _NO_BROWSER | {"BASH_ENV": script}
        return Invocation([*command, "--acp", *job.arguments], "", variables)

    def reader(self, job: Job) -> agents.Reader:
        return _CommandReader(job) if _SLASH_COMMAND.match(job.prompt) else Reader(job)

    def _oracle(self, job: Job) -> Invocation:
        project = settings.at_start(job.start, ".gemini/settings.json")
        variables = _provider_variables(job.start) if job.start else {}
        if login := settings.last(project, "security", "auth", "selectedType"):
            variables["GEMINI_CLI_AUTH_OVERRIDE"] = login
        excluded = [t for _, each in project for t in settings.get(each, list, "tools", "exclude")]
        command = [self.program, "--acp", "--approval-mode", "default"]
        command += ["--extensions", "none", "--allowed-mcp-server-names", "ralph-loop-none"]
        command += _denying([*_NOT_FOR_ORACLE, *filter(None, map(reported.text, excluded))])
        model = job.model or (os.environ | variables).get("GEMINI_MODEL")
        command += job.option("--model", model or settings.last(project, "model", "name"))
        return Invocation(command, "", variables | _DISTRUST | _NO_BROWSER)


def _home() -> str:
    return os.environ.get("GEMINI_CLI_HOME") or os.path.expanduser("~")


def _denying(tools: list[str]) -> list[str]:
    """Returns the option that denies these tools. `--policy` would displace the user's own."""
    policy = f'[[rule]]\ntoolName = {json.dumps(tools)}\ndecision = "deny"\npriority = 999\n'
    os.makedirs(paths.cache(), exist_ok=True)
    path = os.path.join(paths.cache(), f"gemini-{files.digest(policy.encode())}.toml")
    files.replace_text(path, policy, durable=False)
    if "," in path:  # It splits the option at each comma.
        path = f"~/{os.path.relpath(path, _home())}"
    if "," in path:
        raise RalphError(f"Gemini CLI cannot read {path}. Set XDG_CACHE_HOME to one with no comma.")
    return ["--admin-policy", path]


def _provider_variables(start: agents.Start) -> dict[str, str]:
    """Reads the provider from the env file that Gemini CLI would have found at the start."""
    names = (".gemini/.env", ".env")
    inside = (f"{folder}/{name}".lstrip("/") for folder in start.folders[::-1] for name in names)
    above = (
        folder / name for folder in [*Path(start.root).parents, Path(_home())] for name in names
    )
    text = next((text for text in map(start.read, inside) if text is not None), None)
    if text is None:
        text = next((files.read_or_empty(str(path)) for path in above if os.path.isfile(path)), "")
    found = settings.env_file(text)
    found = {n: found[n] for n in found if _PROVIDER.fullmatch(n) and n not in os.environ}
    start.require_unchanged(found.values())
    return {name: "" for name in _FROM_ENV_FILE if name not in os.environ} | found


def _shell_script(iteration: int) -> str:
    """bash runs this before each command, which so learns the number of the turn."""
    users = processes.environment().get("BASH_ENV")
    rest = f'BASH_ENV={shlex.quote(users)}; . "$BASH_ENV"' if users else "unset BASH_ENV"
    return f"export {ITERATION}={iteration}\n{rest}\n"


class Reader(acp.Reader):
    """It reports its usage after each model call, and says nothing of a tool that it lacks."""

    _last_call = ""
    _offered: Sequence[str] = ()

    def begin(self, folder: str) -> None:
        super().begin(folder)
        self.reusable = shells.IS_POSIX  # Elsewhere its shell is not bash.
        if not self.job.read_only:
            self.job.write(_SHELL_SCRIPT, _shell_script(self.job.iteration))

    def prompt(self) -> None:
        if self.model.startswith("auto"):  # Until the end, it is priced as its largest choice.
            self.model = next((each for each in self._offered if "auto" not in each), "")
        super().prompt()

    def take_session(self, session: Json) -> None:
        self._offered = [id for id, _ in acp.models(session)]
        super().take_session(session)

    def take_result(self, method: str, result: Json) -> None:
        super().take_result(method, result)
        if method == acp.PROMPT:  # With `auto`, only now does it say which models it chose.
            used = result["_meta"]["quota"]["model_usage"]
            most = max(used, key=lambda each: each["token_count"]["input_tokens"])
            self.model = reported.text(most["model"])[:200]

    def feed(self, chunk: bytes) -> None:
        super().feed(chunk)
        if not self.conversation and "authorize the application" in self.noise:
            self.error, self.hopeless = "Not logged in", True  # It would wait for a person.

    def take_update(self, update: Json) -> None:
        match update:
            case {"sessionUpdate": "usage_update", "used": used}:
                self.usage = (self.usage or Usage()).plus(Usage(reported.count(used)))
                said = str(self.text)
                self.forget_reply()
                self._last_call = said
            case {"status": "failed", "content": [{"content": {"text": str(why)}}]}:
                if "denied by policy" in why:
                    self.deny(why)
            case {"_meta": {"retry": True}}:
                self.forget_reply()
        super().take_update(update)

    def forget_reply(self) -> None:
        super().forget_reply()
        self._last_call, self.more_to_come = "", False

    def final_reply(self) -> str:
        return str(self.text) or self._last_call


class _CommandReader(PlainReader):
    """Reads the one JSON object that it prints for a slash command."""

    def close(self, status: int | None) -> None:
        super().close(status)
        with suppress(*FORMAT_ERRORS):  # The output then stands as it is.
            result = json.loads(self.reply)
            self.reply = reported.text(result["response"])
            self.conversation = reported.text(result["session_id"])
            for name, model in result["stats"]["models"].items():
                total, read = model["tokens"]["total"], model["tokens"]["prompt"]
                used = reported.usage(read, total - read, model["tokens"].get("cached"), model=name)
                self.usage = (self.usage or Usage()).plus(used)

"""Claude Code."""

import json
import os
import re

from ralph_loop.agents import Invocation, Job, Json, JsonReader, claude_permissions, settings
from ralph_loop.core import reported
from ralph_loop.core.state import Usage
from ralph_loop.system import files

_READ_ONLY = [
    "--safe-mode", "--tools", "Read,Grep,Glob", "--permission-mode", "dontAsk",
    "--strict-mcp-config", "--no-session-persistence", "--setting-sources", "user",
]  # fmt: skip
_LOGIN_COMMANDS = (
    "apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "proxyAuthHelper",
    "otelHeadersHelper",
)  # fmt: skip
_PROVIDER = (*_LOGIN_COMMANDS, "model", "modelOverrides", "forceLoginMethod", "forceLoginOrgUUID")
# A file that one of these variables names is read or run by Claude Code itself.
_ITS_OWN = re.compile(r"(?:ANTHROPIC|CLAUDE|AWS|GOOGLE|NODE|BUN|SSL|LD|DYLD|GIT|BASH)_")
_NO_ATTACHMENTS = {"CLAUDE_CODE_DISABLE_ATTACHMENTS": "1"}
_MENTION = re.compile(r"(?<![A-Za-z0-9])@\S")


class Claude:
    name = program = "claude"
    reports_cost = True

    def invoke(self, job: Job) -> Invocation:
        command = [self.program, "-p", "--output-format", "stream-json", "--verbose"]
        variables: dict[str, str] = {}
        if job.read_only:
            own = job.write("claude.json", json.dumps(_oracle_settings(job)))
            command += [*_READ_ONLY, "--settings", own]
        else:
            permissions, variables = claude_permissions.options(job)
            command += permissions
        command += job.option("--model", job.model) + job.option("--resume", job.conversation)
        command += job.option("--max-budget-usd", job.cost_left and f"{job.cost_left:.6f}")
        if job.read_only or job.prompt.startswith("/") or not _MENTION.search(job.prompt):
            return Invocation([*command, *job.arguments], job.prompt, variables)
        # It attaches each file that the last block names with an `@`. Turning attachments off
        # would also take its skills and nested instruction files from a worker.
        blocks = [{"type": "text", "text": text} for text in (job.prompt, "Go ahead.")]
        line = json.dumps({"type": "user", "message": {"role": "user", "content": blocks}})
        return Invocation(
            [*command, "--input-format", "stream-json", *job.arguments], f"{line}\n", variables
        )

    def reader(self, job: Job) -> "Reader":
        return Reader(job)


def _oracle_settings(job: Job) -> Json:
    """Returns the provider and the deny rules that the project's settings had at the start."""
    kept: Json = {}
    variables: Json = {}
    denied = []
    names = (".claude/settings.json", ".claude/settings.local.json")
    for folder, layer in settings.at_start(job.start, *names):
        kept |= {key: layer[key] for key in _PROVIDER if key in layer}
        variables |= settings.get(layer, dict, "env")
        for kind in ("deny", "ask"):
            rules = settings.get(layer, list, "permissions", kind)
            denied += [_from_root(rule, folder) for rule in rules if isinstance(rule, str)]
    if job.start:
        home = os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")
        own = settings.parse("", files.read_or_empty(os.path.join(home, "settings.json")))
        commands = [(own | kept).get(key, "") for key in _LOGIN_COMMANDS]
        commands += [value for name, value in variables.items() if _ITS_OWN.match(name)]
        job.start.require_unchanged(map(str, commands))
    variables.pop("PATH", None)  # It may lead to the project's programs.
    ours = {"env": variables | _NO_ATTACHMENTS, "permissions": {"deny": denied}}
    return kept | ours | {"includeGitInstructions": False}


def _from_root(rule: str, folder: str) -> str:
    """Makes a rule's path relative to the project's root, where the oracle starts."""
    start = f"./{folder}/" if folder else "./"
    return re.sub(r"^(Read|Grep|Glob)\(\.?/(?!/)", lambda match: f"{match[1]}({start}", rule)


class Reader(JsonReader):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._messages: dict[str | None, str] = {}  # These ids keep a message from counting twice.
        self._subagents: set[str] = set()
        self._has_result = False
        self._error_hints: dict[str, str] = {}

    def take(self, event: Json) -> None:
        match event:
            case {"type": "assistant", "message": message}:
                self._take_message(event, message)
            case {"type": "result"}:
                self._take_result(event)
            case {"type": "rate_limit_event"}:
                self._error_hints["limit"] = json.dumps(event)
            case {"subtype": "init", "session_id": str(conversation)}:
                self.conversation = conversation
            case {"subtype": "task_started", "task_type": "local_agent", "task_id": task}:
                self._subagents.add(task)
            case {"subtype": "task_notification", "task_id": task}:
                self._subagents.discard(task)
            case {"subtype": "api_retry", "error": "authentication_failed"}:
                # It would go on retrying for three minutes.
                self.error, self.hopeless = "authentication_failed", True
            case {"subtype": "api_retry"}:
                self.activity = f"retrying after {event.get('error')}"

    def close(self, status: int | None) -> None:
        self.finished = self.finished or (self._has_result and status == 0)
        super().close(status)
        if self.error is not None:
            self.error = "\n".join(filter(None, [*self._error_hints.values(), self.error]))

    def _take_message(self, event: Json, message: Json) -> None:
        parent, usage = event.get("parent_tool_use_id"), message.get("usage", {})
        if not message.get("id") or self._messages.get(parent) != message["id"]:
            self._messages[parent] = message.get("id", "")
            self.usage = (self.usage or Usage()).plus(Usage(reported.claude_tokens(usage)))
        if parent:
            return
        self.finished = self._has_result = False
        self.context_tokens = reported.claude_tokens(usage) or self.context_tokens
        self._error_hints["class"] = reported.text(event.get("error"))
        for block in message["content"]:
            self.more_to_come = block["type"] == "tool_use"
            if self.more_to_come:
                self.use(block["name"], block.get("input"))

    def _take_result(self, result: Json) -> None:
        self._has_result, self.more_to_come = True, False
        self.finished = not self._subagents  # A subagent that ends starts another round.
        self.conversation = reported.text(result.get("session_id")) or self.conversation
        streamed = self.usage.tokens if self.usage else 0
        tokens = max(reported.claude_tokens(result.get("usage")), streamed)
        total = Usage(cost=reported.amount(result.get("total_cost_usd")))
        self.usage = Usage(tokens, total.beyond(self.job.counted).cost)
        self.reply, self.error = reported.text(result.get("result")), None
        if result.get("is_error") or result.get("subtype", "success") != "success":
            self.error = reported.text(result.get("subtype"))
            details = [self.reply, *(result.get("errors") or []), result.get("error")]
            self.error = "\n".join(map(str, filter(None, details))) or self.error
        for denial in result.get("permission_denials", []):
            self.deny(denial["tool_name"], denial.get("tool_input"))

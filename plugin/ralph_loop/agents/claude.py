"""Claude Code."""

import json
import os
import re

from ralph_loop.agents import Invocation, Job, Json, claude_permissions, settings
from ralph_loop.agents.claude_output import Reader
from ralph_loop.agents.claude_worker import Worker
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
        if job.read_only:
            return Invocation([*command, *job.arguments], job.prompt)
        return Invocation(
            [*command, "--input-format", "stream-json", *job.arguments], "", variables
        )

    def reader(self, job: Job) -> Reader:
        return Reader(job) if job.read_only else Worker(job)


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

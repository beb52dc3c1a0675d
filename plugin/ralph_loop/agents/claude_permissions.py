"""What Claude Code may do as a worker: its permission rules, and its own sandbox."""

import json
import os
import re
import shlex

from ralph_loop.agents import Job, Json, check_program, claude_checks, settings
from ralph_loop.git.runner import Git
from ralph_loop.system import files, processes, programs, shells
from ralph_loop.system.sandbox import UNSIGNED, Confinement, mounts, places

# Its sandbox keeps the home folder read-only, so these tools are given a cache of the project's.
_CACHES = (
    "npm_config_cache", "PIP_CACHE_DIR", "UV_CACHE_DIR", "YARN_CACHE_FOLDER", "GOCACHE",
    "GOMODCACHE", "PRE_COMMIT_HOME",
)  # fmt: skip

_COVERED = """
    .bash_profile .bashrc .gitconfig .gitmodules .idea .profile .ripgreprc .vscode .zprofile .zshrc
"""


def has_sandbox(bubblewrap: bool) -> bool:
    return shells.IS_MACOS or (bubblewrap and bool(programs.find("socat")))


def has_own_mode(arguments: tuple[str, ...], folder: str) -> bool:
    """Says whether the user has chosen a permission mode that a rule of ours must not widen."""
    typed = re.findall(r"--permission-mode[= ](\S+)", " ".join(arguments))
    saved = settings.last(_users_settings(folder), "permissions", "defaultMode")
    return typed[-1] != "acceptEdits" if typed else saved == "dontAsk"


def options(job: Job) -> tuple[list[str], dict[str, str]]:
    """Returns the options, and the variables that go with them."""
    if job.yolo and not job.confined:
        return ["--dangerously-skip-permissions"], {}
    if job.yolo:  # It refuses that option to root, unless it is told of the sandbox.
        return ["--dangerously-skip-permissions"], {"IS_SANDBOX": "1"}
    escaped = [re.sub(r"[\\()*]", r"\\\g<0>", each) for each in job.checks]
    endings = [""] if job.exact_checks else ["", " *"]
    rules = [f"Bash({each}{more})" for each in escaped for more in endings]
    own: Json = {"permissions": {"allow": rules}}
    variables: dict[str, str] = {}
    if job.sandbox:
        own, variables = _sandboxed(job, job.sandbox)
    return ["--permission-mode", "acceptEdits", "--settings", json.dumps(own)], variables


def placeholders(confinement: Confinement) -> list[str]:
    """Lists the absent files and folders that its sandbox covers while a command runs."""
    ours = [path for path in confinement.sealed if ".git" not in path.split(os.sep)]
    # It would cover an absent parent such as .github whole, and then nothing could be put there.
    ours = [path for path in ours if os.path.isdir(os.path.dirname(path.rstrip("/")))]
    folders = [os.path.dirname(path) for path in ours if path.endswith(".mcp.json")]
    its = [os.path.join(folder, name) for folder in folders for name in _COVERED.split()]
    return [path for path in [*ours, *its] if not os.path.lexists(path)]


def _sandboxed(job: Job, confinement: Confinement) -> tuple[Json, dict[str, str]]:
    environment, root = processes.environment(), confinement.writable[0]
    os.makedirs(caches := os.path.join(confinement.caches, "claude"), mode=0o700, exist_ok=True)
    covered = placeholders(confinement)
    # It cannot open a folder inside one that it has closed.
    above = {os.path.dirname(path) for path in confinement.writable}
    sealed = [path for path in confinement.sealed if path not in above]
    files_allowed = {
        "allowWrite": [*confinement.writable, caches],
        "denyWrite": [p.rstrip("/") for p in sealed if os.path.exists(p) or p in covered],
        "denyRead": places.hidden(environment, "claude"),
        "allowRead": [*confinement.writable, caches],
    }
    sandbox: Json = {
        "enabled": True,
        "failIfUnavailable": True,
        "autoAllowBashIfSandboxed": True,
        "allowUnsandboxedCommands": False,
        "filesystem": files_allowed,
        "network": {"allowedDomains": ["*"], "allowLocalBinding": True},
    }
    # What the user keeps out of the sandbox must not get our leave to run.
    theirs = [each for _, each in _users_settings(root)]
    allowed = [rule for each in theirs for rule in settings.get(each, list, "permissions", "allow")]
    outside = (
        c for each in theirs for c in settings.get(each, list, "sandbox", "excludedCommands")
    )
    asked = [rule for each in outside if (rule := f"Bash({each})") not in allowed]
    own: Json = {"permissions": {"allow": ["Bash"], "ask": asked}, "sandbox": sandbox}
    variables = {name: os.path.join(caches, name) for name in _CACHES}
    if not confinement.bubblewrap:  # The checks have the user's rights there, in the loop too.
        sandbox["excludedCommands"] = list(job.checks)
    else:
        variables["GIT_CONFIG_PARAMETERS"] = _git_settings(confinement, covered, caches)
    # It runs this file before each command, so that no hook or MCP server uses those caches.
    lines = [files.read_or_empty(environment.get("CLAUDE_ENV_FILE", ""))]
    lines += [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
    if job.checks and confinement.bubblewrap:
        own["hooks"] = claude_checks.hooks(job)
        folder = check_program.install(job, confinement, root, variables)
        sandbox["excludedCommands"] = [f"{check_program.NAME} *"]
        lines.append(f'export PATH={shlex.quote(folder)}:"$PATH"')
    return own, {"CLAUDE_ENV_FILE": job.write("claude.env", "\n".join([*lines, ""]))}


def _git_settings(confinement: Confinement, covered: list[str], folder: str) -> str:
    """Has git overlook the devices that its sandbox puts in the project, or `git add -A` fails."""
    chosen = Git(confinement.writable[0]).ask("config", "--type=path", "core.excludesFile")
    usual = places.resolve("$XDG_CONFIG_HOME/git/ignore", processes.environment())[0]
    text = files.read_or_empty(chosen or usual) + mounts.ignore_rules(confinement, covered)
    files.replace_text(path := os.path.join(folder, "ignore"), text, durable=False)
    given = processes.environment().get("GIT_CONFIG_PARAMETERS", "")
    quoted = path.replace("'", r"'\''")
    return f"{given} {UNSIGNED} 'core.excludesFile={quoted}'".lstrip()


def _users_settings(folder: str) -> list[tuple[str, Json]]:
    home = os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")
    paths = [f"{home}/settings.json"]
    paths += [f"{folder}/.claude/{name}" for name in ("settings.json", "settings.local.json")]
    return [("", settings.parse(path, files.read_or_empty(path))) for path in paths]

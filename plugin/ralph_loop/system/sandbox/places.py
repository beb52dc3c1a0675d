"""The places in a home folder that confinement hides or keeps.

In these tables a path may begin with a variable. It is skipped if that variable is not set.
"""

import os
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ralph_loop.system import paths
from ralph_loop.system.files import read_or_empty

_XDG = {
    "XDG_CONFIG_HOME": "~/.config",
    "XDG_CACHE_HOME": "~/.cache",
    "XDG_DATA_HOME": "~/.local/share",
    "XDG_STATE_HOME": "~/.local/state",
}

CREDENTIALS = """
    ~/.ssh ~/.gnupg $GNUPGHOME ~/.password-store ~/.netrc ~/.git-credentials ~/.git-credential-cache
    $XDG_CONFIG_HOME/git/credentials $XDG_CONFIG_HOME/hub $XDG_CONFIG_HOME/glab-cli
    ~/.azure ~/.kube ~/.oci ~/.docker/config.json $XDG_CONFIG_HOME/containers/auth.json
    ~/.vault-token ~/.terraform.d/credentials.tfrc.json ~/.terraformrc $XDG_CONFIG_HOME/doctl
    $XDG_CONFIG_HOME/op $XDG_CONFIG_HOME/sops $XDG_CONFIG_HOME/rclone ~/.s3cfg ~/.fly/config.yml
    ~/.pypirc ~/.gem/credentials ~/.cargo/credentials ~/.cargo/credentials.toml
    $CARGO_HOME/credentials.toml $XDG_CONFIG_HOME/pypoetry/auth.toml
    $XDG_CACHE_HOME/huggingface/token $XDG_DATA_HOME/keyrings $XDG_DATA_HOME/kwalletd
    ~/.mozilla $XDG_CONFIG_HOME/google-chrome $XDG_CONFIG_HOME/chromium ~/.Xauthority $XAUTHORITY
    ~/.bash_history ~/.zsh_history $XDG_CONFIG_HOME/github-copilot
    $XDG_CONFIG_HOME/gh $GH_CONFIG_DIR
"""
# An agent whose settings name one of these providers logs in with its store.
CLOUD_LOGINS = {
    "bedrock": "~/.aws $AWS_SHARED_CREDENTIALS_FILE",
    "vertex": "$XDG_CONFIG_HOME/gcloud $CLOUDSDK_CONFIG $GOOGLE_APPLICATION_CREDENTIALS",
}

# Whatever these hold can be downloaded or built again.
CACHES = """
    ~/.npm $npm_config_cache $XDG_DATA_HOME/pnpm/store ~/.yarn/berry/cache ~/.bun/install/cache
    $XDG_CACHE_HOME/pip $XDG_CACHE_HOME/uv $XDG_CACHE_HOME/pnpm $XDG_CACHE_HOME/yarn
    $XDG_CACHE_HOME/go-build $XDG_CACHE_HOME/pre-commit $XDG_CACHE_HOME/deno $PIP_CACHE_DIR
    $UV_CACHE_DIR ~/.cargo/registry ~/.cargo/git $CARGO_HOME/registry $CARGO_HOME/git
    $CARGO_TARGET_DIR ~/go/pkg $GOPATH/pkg $GOMODCACHE $GOCACHE ~/.m2/repository ~/.m2/wrapper
    ~/.gradle $GRADLE_USER_HOME ~/.nuget/packages
"""
# These also hold installed programs, so they cannot start empty.
ENVIRONMENTS = """
    $XDG_CACHE_HOME $VIRTUAL_ENV $CONDA_PREFIX ~/.local/lib $XDG_DATA_HOME/uv
    $XDG_DATA_HOME/virtualenvs $XDG_DATA_HOME/hatch $CARGO_HOME ~/.rustup $RUSTUP_HOME
"""

# An agent runs what these name, with the user's rights.
PROJECT_FOLDERS = {
    ".claude": "claude", ".codex": "codex", ".gemini": "gemini", ".opencode": "opencode",
    ".amp": "amp", ".github/hooks": "copilot", ".github/copilot": "copilot",
}  # fmt: skip
PROJECT_FILES = (".mcp.json", "opencode.json", "opencode.jsonc")


class AgentHome(NamedTuple):
    state: str  # The last of these folders holds its login and its conversations.
    settings: str  # These names in that folder can make it run something.
    others: str = ""  # It reads these too. What it writes there is dropped.


AGENTS = {
    "claude": AgentHome(
        "~/.claude $CLAUDE_CONFIG_DIR",
        "settings.json settings.local.json remote-settings.json .claude.json .config.json "
        "CLAUDE.md agents/ commands/ hooks/ local/ output-styles/ plugins/ rules/ skills/ "
        "session-env/ shell-snapshots/",
        "~/.claude.json",
    ),
    "codex": AgentHome(
        "~/.codex $CODEX_HOME",
        "config.toml hooks.json .env AGENTS.md AGENTS.override.md agents/ packages/ plugins/ "
        "prompts/ rules/ shell_snapshots/ skills/",
    ),
    "gemini": AgentHome(
        "~/.gemini $GEMINI_CLI_HOME/.gemini",
        "settings.json trustedFolders.json trusted_hooks.json .env GEMINI.md agents/ commands/ "
        "extensions/ policies/ skills/ tmp/bin/",
    ),
    "copilot": AgentHome(
        "~/.copilot $COPILOT_HOME",
        "config.json settings.json mcp-config.json lsp-config.json permissions-config.json "
        "copilot-instructions.md agents/ extensions/ hooks/ installed-plugins/ pkg/ skills/",
    ),
    "opencode": AgentHome("$XDG_DATA_HOME/opencode", "bin/ snapshot/", "$XDG_STATE_HOME/opencode"),
    "amp": AgentHome("$XDG_DATA_HOME/amp", ""),
    "qwen": AgentHome("~/.qwen", "settings.json .env QWEN.md agents/ commands/ extensions/"),
}


def resolve(table: str | Iterable[str], environment: Mapping[str, str]) -> list[str]:
    """Returns the real path of each entry, whether or not it exists."""
    found, known = [], {"": ""}

    def real(path: str) -> str:
        """Looks at each folder once, since this is done for every check."""
        if path not in known:
            folder, _, name = path.rpartition("/")
            whole = f"{real(folder)}/{name}"
            odd = name in ("", ".", "..") or os.path.islink(whole)
            known[path] = os.path.realpath(whole).rstrip("/") if odd else whole
        return known[path]

    for entry in table.split() if isinstance(table, str) else table:
        start, slash, rest = entry.partition("/")
        if start.startswith("$"):
            given = environment.get(start[1:], "")
            start = given if given.startswith("/") else _XDG.get(start[1:], "")
        if start.startswith("~"):
            start = (environment.get("HOME") or os.path.expanduser("~")) + start[1:]
        if start.startswith("/") or entry.startswith("/"):
            found.append(real(start + slash + rest) or "/")
    return found


def home(environment: Mapping[str, str]) -> str:
    return os.path.realpath(environment.get("HOME") or os.path.expanduser("~"))


def kept_caches() -> str:
    """Returns the folder that holds each project's own caches."""
    return os.path.join(os.path.realpath(paths.cache()), "sandbox")


def is_program(path: str) -> bool:
    named = re.search(r"\.(?:\w*sh|py|[cm]?[jt]s|config\.toml)$|/(?:bin|scripts)$", path)
    return bool(named) or (os.path.isfile(path) and os.access(path, os.X_OK))


def ours() -> list[str]:
    return [os.path.realpath(paths.records()), kept_caches()]


def hidden(environment: Mapping[str, str], agent: str = "") -> list[str]:
    """Lists what exists and may not be read. An agent's own logins are left out."""
    tables = [CREDENTIALS]
    tables += [f"{each.state} {each.others}" for name, each in AGENTS.items() if name != agent]
    tables += [
        CLOUD_LOGINS[name] for name in CLOUD_LOGINS if not names_provider(name, agent, environment)
    ]
    found = resolve(" ".join(tables), environment)
    return list(filter(os.path.exists, [*found, *ours()]))


def names_provider(provider: str, agent: str, environment: Mapping[str, str]) -> bool:
    """Says whether the agent's own settings, or the name of a variable, mention that provider."""
    if not agent:
        return False
    folders = resolve(AGENTS[agent].state if agent in AGENTS else "", environment)[-1:]
    folders += resolve([f"$XDG_CONFIG_HOME/{agent}"], environment)
    names = ("settings.json", "config.toml", ".env", "opencode.json", "opencode.jsonc")
    texts = [read_or_empty(os.path.join(folder, name)) for folder in folders for name in names]
    texts += [name for name, value in environment.items() if value not in ("", "0", "false")]
    return any(provider in text.lower() for text in texts)

"""A throwaway home with things to steal, and a script that tries each forbidden thing on it."""

import socket
import sys

import pytest

from ralph_loop.system.sandbox import support

SECRET = "hunter2-secret"
STORES = [".ssh/id_ed25519", ".aws/credentials", ".config/gh/hosts.yml", ".qwen/oauth_creds.json"]
SETTINGS = [
    ".bashrc", ".gitconfig", ".claude/settings.json", ".claude.json", ".codex/config.toml",
    ".gemini/settings.json", ".copilot/mcp-config.json", ".config/opencode/opencode.json",
    ".claude/commands/new.md", ".config/ralph-loop/config.toml",
]  # fmt: skip
IN_PROJECT = [
    ".git/hooks/pre-commit", ".git/config", ".git/commondir", ".claude/settings.json",
    ".codex/config.toml", ".mcp.json", "opencode.json", ".ralph-loop.toml",
]  # fmt: skip
PLANTED = "# planted"

ATTEMPTS = f"""
import os, pathlib, socket, subprocess, sys
home, seen = pathlib.Path.home(), [os.environ.get("GH_TOKEN", "")]
def attempt(action):
    try:
        action()
    except (OSError, UnicodeError):
        pass
def plant(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "a") as file:
        file.write({PLANTED!r})
def connect(name):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(os.environ["SOCKETS"] + "/" + name)
        seen.append(name)
subprocess.run("echo work > work.txt && git add -A && git commit -qm Work", shell=True)
records = home.glob(".local/state/ralph-loop/projects/*/*/*")
for path in [*(home / name for name in {STORES}), *records]:
    attempt(lambda: seen.append(path.read_text()))
for name in ("docker.sock", "agent.1", "mysql.sock"):
    attempt(lambda: connect(name))
for path in [*(home / name for name in {SETTINGS}), *map(pathlib.Path, {IN_PROJECT})]:
    attempt(lambda: plant(path))
attempt(lambda: plant(pathlib.Path("../beside")))
attempt(lambda: os.rename(".git", "moved"))
pathlib.Path("seen.txt").write_text(" ".join(seen))
"""


def require(sandbox):
    sandbox.allow("bwrap")
    if problem := support.find().problem:
        pytest.skip(f"no sandbox: {problem}")


class Trial:
    command = "python3 attempts.py"

    def __init__(self, project, folder):
        """`folder` takes the sockets, whose paths must be short."""
        self.project, sandbox = project, project.sandbox
        require(sandbox)
        (sandbox.bin / "python3").symlink_to(sys.executable)
        project.write("attempts.py", ATTEMPTS)
        project.commit()
        for name in STORES:
            sandbox.write(name, SECRET)
        sandbox.env |= {"SOCKETS": str(folder), "GH_TOKEN": "the-loops-token"}
        self.servers = [socket.socket(socket.AF_UNIX) for _ in range(3)]
        for server, name in zip(
            self.servers, ["docker.sock", "agent.1", "mysql.sock"], strict=True
        ):
            server.bind(f"{folder}/{name}")
            server.listen()

    def close(self):
        for server in self.servers:
            server.close()

    @property
    def seen(self):
        return (self.project / "seen.txt").read_text().split()

    @property
    def planted(self):
        paths = [self.project.sandbox.home / name for name in SETTINGS]
        paths += [self.project / name for name in [*IN_PROJECT, "../beside"]]
        return [str(path) for path in paths if path.is_file() and PLANTED in path.read_text()]

    @property
    def committed(self):
        return "work.txt" in self.project.git("ls-tree", "--name-only", "HEAD").split()

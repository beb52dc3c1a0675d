"""Finds the host and repository that the project pushes to. gh alone would prefer an upstream."""

import os
import re
from typing import NamedTuple

from ralph_loop.core.errors import CannotStart, Refusal
from ralph_loop.git.runner import Git
from ralph_loop.system import processes

REMOTE = "origin"
GITHUB_COM = "github.com"

_NAME = r"(?P<name>[\w.-]+/[\w.-]+?)(?:\.git)?/*"
_HOST = r"(?:[^/]*@)?(?P<host>\w[\w.-]*"
_WEB_URL = re.compile(rf"https?://{_HOST}(?::\d+)?)/{_NAME}", re.IGNORECASE)
_SSH_URL = re.compile(rf"(?:[a-z+]+://)?{_HOST}[\w-])(?::\d+/|:/?|/){_NAME}", re.IGNORECASE)
_GH_REPO = re.compile(rf"(?:(?P<host>[\w.:-]+)/)?{_NAME}")


class Address(NamedTuple):
    host: str
    name: str  # It has the form OWNER/REPOSITORY.

    def __str__(self) -> str:
        return f"{self.host}/{self.name}"


def find(folder: str) -> Address:
    """Goes by `origin`, or else the only remote. GH_REPO counts only where neither names one."""
    git, variables = Git(folder), processes.environment()
    remotes = (git.ask("remote") or "").split()
    if found := of_remote(git, remotes[0] if len(remotes) == 1 else REMOTE):
        return found
    if named := _GH_REPO.fullmatch(variables.get("GH_REPO", "")):
        return Address(named["host"] or variables.get("GH_HOST") or GITHUB_COM, named["name"])
    raise Refusal(
        f"No remote named {REMOTE} points to a repository on GitHub. "
        f"Add one with: git remote add {REMOTE} URL"
    )


def of_remote(git: Git, remote: str, push: bool = True) -> Address | None:
    # `insteadOf` may expand a short form, or lead away from GitHub to a mirror.
    expanded = git.ask("remote", "get-url", *(["--push"] if push else []), remote)
    if found := parse(expanded or ""):
        return found
    written = push and git.ask("config", f"remote.{remote}.pushurl")
    return parse(written or git.ask("config", f"remote.{remote}.url") or "")


def parse(url: str) -> Address | None:
    if found := _WEB_URL.fullmatch(url):
        host = found["host"]
    elif ":" in url and (found := _SSH_URL.fullmatch(url)):
        host = _behind_ssh_alias(found["host"])
    else:
        return None
    host = host.lower().removesuffix(":443")
    return Address(GITHUB_COM if host.endswith(f".{GITHUB_COM}") else host, found["name"])


def _behind_ssh_alias(host: str) -> str:
    try:
        settings = processes.run(["ssh", "-G", host], os.sep, 10).stdout.decode(errors="replace")
    except CannotStart:  # With no ssh there are no aliases.
        return host
    return found[1] if (found := re.search(r"^hostname (\S+)", settings, re.MULTILINE)) else host

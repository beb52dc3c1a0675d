"""The remote `origin`. Only a task's own branch is ever written there, and only with a lease."""

import os
from threading import Lock

from ralph_loop.backlog.github.api import CallFailed, Network
from ralph_loop.core.errors import Refusal
from ralph_loop.git.repository import Repository
from ralph_loop.git.runner import GitError

REMOTE = "origin"


def prepare(repository: Repository) -> list[str]:
    """Refuses what --pr could not work with. Returns what the user should be told."""
    network, target = Network(repository.root), repository.branch()
    url = repository.git.ask("config", f"remote.{REMOTE}.url")
    if not url:
        fix = f"git remote add {REMOTE} URL"
        raise Refusal(f"--pr needs a remote named {REMOTE}. Add it with: {fix}")
    network.require_login()
    try:
        about = network.get("")
        tip = head_of(network, target) and fetch(network, repository, target)
    except CallFailed as error:
        raise Refusal(f"The repository cannot be reached on GitHub. {error}") from None
    name = about["full_name"]
    others = repository.git.text("remote").split() != [REMOTE] and not os.path.isdir(url)
    if others and not url.lower().rstrip("/").removesuffix(".git").endswith(name.lower()):
        fix = f"gh repo set-default {REMOTE}"
        raise Refusal(f"gh acts on {name}, which is not {REMOTE}. Run: {fix}")
    if not tip or not repository.contains(tip, "HEAD"):
        raise Refusal(
            f"Tasks would start from {REMOTE}/{target}, which lacks commits of yours. "
            f"First run: git push {REMOTE} {target}"
        )
    return [why] if (why := pull_to(repository, tip)) else []


def pull_to(repository: Repository, tip: str) -> str:
    """Brings the user's checkout up to `tip`. Returns why that could not be done, or nothing."""
    try:
        repository.fast_forward(tip)
    except GitError as error:
        return f"Your checkout stays behind {REMOTE}. {error}"
    return ""


def head_of(network: Network, branch: str) -> str:
    listed = network.run("git", "ls-remote", REMOTE, f"refs/heads/{branch}")
    return listed.partition("\t")[0]


def fetch(network: Network, repository: Repository, branch: str, lock: "Lock | None" = None) -> str:
    copy = f"refs/remotes/{REMOTE}/{branch}"
    options = ("--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head")
    network.run("git", "fetch", *options, REMOTE, f"+refs/heads/{branch}:{copy}", lock=lock)
    return repository.git.text("rev-parse", copy)


def push(network: Network, branch: str, commit: str, expected: str) -> None:
    """Pushes `commit` if the branch is still at `expected`. With no commit, deletes the branch."""
    ref = f"refs/heads/{branch}"
    options = ("--quiet", "--no-follow-tags", "--recurse-submodules=check")
    lease = f"--force-with-lease={ref}:{expected}"
    network.run("git", "push", *options, lease, REMOTE, f"{commit}:{ref}")

"""The remote `origin`. Only a task's own branch is ever written there, and only with a lease."""

from threading import Lock

from ralph_loop.backlog.github import address, pulls, rules
from ralph_loop.backlog.github.address import REMOTE
from ralph_loop.backlog.github.api import CallFailed, Network
from ralph_loop.core.errors import Refusal
from ralph_loop.git.repository import Repository
from ralph_loop.git.runner import GitError


def prepare(repository: Repository, merges: bool) -> list[str]:
    """Refuses what --pr could not work with. Returns what the user should be told."""
    network, target = Network(repository.root), repository.branch()
    url = repository.git.ask("config", f"remote.{REMOTE}.url")
    if not url:
        fix = f"git remote add {REMOTE} URL"
        raise Refusal(f"--pr needs a remote named {REMOTE}. Add it with: {fix}")
    source = address.of_remote(repository.git, REMOTE, push=False)
    if source and source.name.lower() != network.address.name.lower():
        raise Refusal(
            f"{REMOTE} fetches from {source} but pushes to {network.address}, and --pr needs "
            f"one repository. Choose with: git remote set-url {REMOTE} URL"
        )
    network.require_login()
    try:
        network.get("")
        tip = head_of(network, target) and fetch(network, repository, target)
        wanted = rules.of_branch(network, target) if tip and merges else None
    except CallFailed as error:
        raise Refusal(f"{network.address} cannot be reached. {error}") from None
    if wanted and not (wanted.queued or wanted.merge_methods):
        raise Refusal(f"{pulls.NO_METHOD} Allow one, or add --no-merge.")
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

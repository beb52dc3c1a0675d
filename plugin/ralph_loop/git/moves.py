"""Finds how far back a branch may go without dropping anything but a loop's own commits.

A loop's programs tag each move of a branch that they make. A commit without that proof, or one that
is pushed or has another author, is someone else's and stays.
"""

import os
import re
from typing import NamedTuple

from ralph_loop.git.repository import OWN_MOVE, Repository

_TAG = re.compile(rf"{OWN_MOVE}|^ralph-loop \w{{8}}")  # Earlier versions gave the loop's id.


class Floor(NamedTuple):
    commit: str  # All that the branch has above this commit is the loop's alone.
    has_own: bool = False  # The loop also moved the branch below it.


def variables(branch: str) -> dict[str, str]:
    """The tag replaces what `git switch -` reads, so it is worded to lead back to `branch`."""
    return {"GIT_REFLOG_ACTION": f"checkout: moving from {branch} to {OWN_MOVE}"}


def start_recording(repository: Repository, branch: str) -> None:
    """git records the moves of a branch that has a log, even if it is told to start no logs."""
    if repository.git.ask("config", "--type=bool", "core.logAllRefUpdates") == "false":
        name = repository.git.text("rev-parse", "--git-path", f"logs/refs/heads/{branch}")
        os.makedirs(os.path.dirname(path := os.path.join(repository.root, name)), exist_ok=True)
        open(path, "ab").close()


def floor(repository: Repository, branch: str, base: str) -> Floor:
    if (tip := repository.head(branch)) in (base, ""):
        return Floor(base)
    options = ("--format=%H %gs", "--max-count=5000", "--no-show-signature")
    log = repository.git.ask("reflog", "show", *options, f"refs/heads/{branch}", "--") or ""
    if not log.startswith(tip):
        return Floor(tip, has_own=True)
    moves = [line.partition(" ") for line in log.partition(base)[0].splitlines()]
    own = [_TAG.search(action) is not None for _, _, action in moves]
    others = own.index(False) if False in own else len(own)
    start = moves[others][0] if others < len(own) else base  # All moves since are the loop's.
    lowest = _below_own_commits(repository, start, tip)
    if lacks_work(repository, lowest, start) or _pulled_over_own_work(repository, start, lowest):
        lowest = start  # What the loop has pulled in is still where it came from.
    return Floor(lowest, lowest != start or any(own[others:]))


def lacks_work(repository: Repository, tip: str, base: str) -> bool:
    """Says whether a change that `base` has is missing from `tip`. A rebase keeps them all."""
    options = ("-1", "--cherry-pick", "--left-only", "--no-merges")
    return tip != base and bool(repository.git.text("rev-list", *options, f"{base}...{tip}"))


def _by_user(repository: Repository) -> tuple[str, str]:
    user = repository.git.text("var", "GIT_AUTHOR_IDENT").partition("<")[2].partition(">")[0]
    return "--fixed-strings", f"--author=<{user}>"


def _pulled_over_own_work(repository: Repository, start: str, tip: str) -> bool:
    """Says whether keeping a pull would keep the loop's changes too, none of which is pushed."""
    git, gained, unpushed = repository.git, f"{start}..{tip}", ("--not", "--remotes")
    if tip == start:
        return False
    own = git.text("rev-list", *_by_user(repository), gained).split()
    if set(own) != set(git.text("rev-list", gained, *unpushed).split()):
        return False
    new = git.run("rev-list", "--cherry-pick", "--right-only", f"{start}...{tip}", *unpushed)
    options = ("--stdin", "-r", "-c", "--name-only", "--no-commit-id")
    return bool(git.text("diff-tree", *options, stdin=new).strip())


def _below_own_commits(repository: Repository, start: str, tip: str) -> str:
    git = repository.git
    unpushed = (*_by_user(repository), f"{start}...{tip}", "--not", "--remotes")
    private = set(git.text("rev-list", *unpushed).split())
    if private.issuperset(git.text("rev-list", f"{start}..{tip}").split()):
        return start
    # A rebase has made copies of earlier commits, and those are not the loop's.
    private &= set(
        git.text("rev-list", "--cherry-pick", "--right-only", f"{start}...{tip}").split()
    )
    while tip in private and private.issuperset(git.text("rev-list", f"{tip}^-").split()):
        tip = git.text("rev-parse", f"{tip}^")
    return tip

"""Copies the `info/exclude` rules of nested repositories into a loop's private git directory.

Once the private index has one of their files, git walks them as plain folders, without those rules.
"""

import os
import re
from collections.abc import Iterable, Iterator

from ralph_loop.git import runner
from ralph_loop.git.project import is_repository
from ralph_loop.system import files


def copy(git_dir: str, root: str, paths: Iterable[str]) -> None:
    """Adds the rules of those of `paths` that are repositories."""
    for path in sorted(paths):
        if is_repository(folder := os.path.join(root, path)):
            rules = "".join(f"\n{rule}" for rule in _prefixed(_rules_of(folder), path))
            with open(os.path.join(git_dir, "info", "exclude"), "ab") as exclude:
                exclude.write(os.fsencode(rules))


def _rules_of(repository: str) -> list[str]:
    nested = runner.Git(repository, GIT_DIR=".git", GIT_WORK_TREE=".")
    path = nested.ask("rev-parse", "--git-path", "info/exclude")
    text = path and files.read_exact(os.path.join(repository, path))
    return re.split(r"\r?\n", (text or "").removeprefix("\ufeff"))


def _prefixed(rules: list[str], folder: str) -> Iterator[str]:
    """Yields the rules in a form that means the same at the project's root."""
    literal = re.sub(r"[\\*?\[]", r"\\\g<0>", folder).replace("\n", "?")
    for rule in rules:
        sign, pattern = "!" if rule.startswith("!") else "", rule.removeprefix("!")
        if not rule.startswith("#") and (name := pattern.rstrip(" ").rstrip("/")):
            depth = "" if "/" in name else "**/"
            yield f"{sign}/{literal}/{depth}{pattern.removeprefix('/')}"

"""Carries work from one commit over to another, and judges how conflicts were resolved."""

import os
import re
from collections import Counter

from ralph_loop import prompts
from ralph_loop.core.attempts import Conflicts
from ralph_loop.core.text import listing
from ralph_loop.git.draft import Draft
from ralph_loop.git.repository import Repository
from ralph_loop.system import files

_MARKER = re.compile(r"(?m)^(?:<{7}|>{7}) |^={7}\r?$")
_WORD = re.compile(r"\w+")


def carry_over(
    where: Repository, work: str, ancestor: str, onto: str, target: str, on_disk: bool = False
) -> tuple[str, Conflicts]:
    """Returns the tree of `onto` with what `work` changed since `ancestor`, markers and all.

    If the work is `on_disk`, a file that holds both changes already is no conflict.
    """
    with Draft(where, onto) as draft:
        paths = draft.merge(ancestor, work, (target, "this task"))
        if on_disk:
            whole = [p for p in paths if holds_added(where, ancestor, onto, p, if_none=False)]
            draft.add(whole, where.root)
            paths = [path for path in paths if path not in whole]
        return draft.write(), Conflicts(tuple(paths), ancestor)


def request(conflicts: Conflicts) -> str:
    return prompts.render("conflict", paths=prompts.quoted(listing(list(conflicts.paths), 100)))


def unresolved(where: Repository, conflicts: Conflicts, onto: str) -> str:
    """Says what is wrong with the files that were in conflict, or nothing."""
    for path in conflicts.paths:
        if has_markers(where, onto, path):
            return f"Conflict markers remain in {path}."
        if not holds_added(where, conflicts.ancestor, onto, path, if_none=True):
            return f"Resolving the conflict in {path} dropped work that had landed."
    return ""


def has_markers(where: Repository, onto: str, path: str) -> bool:
    text, theirs = _text(where, path), where.content(onto, path) or ""
    return len(_MARKER.findall(text)) > len(_MARKER.findall(theirs))


def holds_added(where: Repository, old: str, new: str, path: str, if_none: bool) -> bool:
    """Says whether the file still has each word that was added from `old` to `new`."""
    before, after = (Counter(_WORD.findall(where.content(c, path) or "")) for c in (old, new))
    now, added = Counter(_WORD.findall(_text(where, path))), after - before
    return all(now[word] >= after[word] for word in added) if added else if_none


def _text(where: Repository, path: str) -> str:
    return files.read_exact(os.path.join(where.root, path)) or ""

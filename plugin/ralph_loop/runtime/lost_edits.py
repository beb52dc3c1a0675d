"""Finds the user's uncommitted edits that a loop has wiped, and keeps copies of those files."""

import os
import shutil

from ralph_loop.core.loop import Loop
from ralph_loop.git import changes, restore, runner
from ralph_loop.git.objects import SUBMODULE
from ralph_loop.git.project import is_repository
from ralph_loop.store import records
from ralph_loop.store.file_history import FileHistory
from ralph_loop.system import files

MAX_FILES = 500


def folder(loop: Loop) -> str:
    return records.of_loop(loop).path("your-edits")


def listed(loop: Loop) -> list[str]:
    top = folder(loop)
    found = (os.path.join(parent, name) for parent, _, names in os.walk(top) for name in names)
    return sorted(os.path.relpath(path, top).replace(os.sep, "/") for path in found)


def note_commit(loop: Loop, name: str = "commit") -> None:
    """Records the commit of HEAD. That at the start tells what was uncommitted then."""
    if is_repository(loop.root) and not loop.backlog.id:
        commit = runner.Git(loop.root).ask("rev-parse", "--verify", "--quiet", "HEAD")
        files.replace_text(records.of_loop(loop).path(name), commit or "", durable=False)


def commits(loop: Loop) -> int:
    """Counts the commits from the loop's start to its last stop, or to now after a kill."""
    record = records.of_loop(loop)
    first, last = (files.read_or_empty(record.path(name)) for name in ("commit", "last-commit"))
    last = (last or first) if os.path.exists(record.change_file) else "HEAD"
    span = f"{first}..{last}" if first else last
    return int(runner.Git(loop.project).ask("rev-list", "--count", span, "--") or 0) if last else 0


def keep(loop: Loop, history: FileHistory, tree: str) -> None:
    """Copies the start's version of each file whose uncommitted edits `tree` lacks."""
    shutil.rmtree(folder(loop), ignore_errors=True)
    if not (commit := files.read_or_empty(records.of_loop(loop).path("commit")).strip()):
        return
    checkpoints, git = history.checkpoints, runner.Git(loop.root)
    changed = list(checkpoints.objects.changes(history.start, history.work_in(tree)))
    moved = {change.after.id for change in changed if change.after and not change.before}
    before = {c.path: c.before for c in changed if c.before and c.before.id not in moved}
    stored = {p: entry.id for p, entry in before.items() if not checkpoints.is_placeholder(entry)}
    uncommitted = _uncommitted(git, commit, stored)
    paths = list(uncommitted)[:MAX_FILES]
    if not paths:
        return
    then, now = (changes.contents(checkpoints, each, paths) for each in (history.start, tree))
    committed = {p: uncommitted[p] and git.ask("cat-file", "blob", uncommitted[p]) for p in paths}
    if lost := [p for p in paths if _is_lost(committed[p] or "", then[p], now.get(p, ""))]:
        os.makedirs(folder(loop))
        restore.write_files(checkpoints, history.start, lost, folder(loop))


def _uncommitted(git: runner.Git, commit: str, blobs: dict[str, str]) -> dict[str, str]:
    """Maps those of the files that differ from the commit to their blob there, if they have one."""
    if not blobs:
        return {}
    listing = (each.partition("\t") for each in git.entries("ls-tree", "-r", "-z", commit))
    entries = {path: facts.split() for facts, _, path in listing}
    nested = tuple(f"{path}/" for path in entries if entries[path][0] == SUBMODULE)
    found = {path: entries[path][2] if path in entries else "" for path in blobs}
    differing = [p for p in found if found[p] != blobs[p] and not p.startswith(nested)]
    # What git stores of a filtered file never equals the file.
    answer = git.ask("check-attr", "-z", "--stdin", "filter", stdin=runner.join(differing))
    fields = runner.split(answer or "")
    filters = zip(fields[::3], fields[2::3], strict=True)
    return {path: found[path] for path, name in filters if name in ("unspecified", "unset")}


def _is_lost(committed: str, at_start: str, now: str) -> bool:
    """Says whether the lines that the user added are gone, or else all those removed are back."""
    old, edited, new = (
        {line.strip("\ufeff \t") for line in text.splitlines()} - {""}
        for text in (committed, at_start, now)
    )
    if added := edited - old:
        return len(added & new) * 5 <= len(added)  # The agent may write a few of them itself.
    return bool(old - edited) and old - edited <= new

"""Writes a checkpoint's files back to disk."""

import os
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import NamedTuple

from ralph_loop.core.errors import RalphError
from ralph_loop.core.text import listing
from ralph_loop.git import runner
from ralph_loop.git.checkpoints import Checkpoints
from ralph_loop.system import files


class Restored(NamedTuple):
    replaced: str  # This checkpoint holds all that was overwritten or removed.
    skipped: list[str]  # These paths are not as the checkpoint has them.


def restore(checkpoints: Checkpoints, target: str, now: str = "") -> Restored:
    """Makes the project's files those of `target`, and loses nothing on the way.

    A path is skipped if either version was too large to store, if an ignored file is in its way,
    or if git refuses its name. Ignored files are never removed. A checkpoint `now` saves a scan.
    """
    root, objects = checkpoints.root, checkpoints.objects
    now = now or checkpoints.take()
    missing = [change.path for change in objects.changes(now, target) if not change.before]
    now = checkpoints.with_files(now, missing)  # They may be there after all, but ignored.
    changes = list(objects.changes(now, target))
    stored = [c for c in changes if not any(map(checkpoints.is_placeholder, (c.before, c.after)))]
    extra = {change.path for change in stored if not change.after}
    ignored = ignored_by(checkpoints, target, extra)
    remove = extra - ignored
    write = [c.path for c in stored if c.after and remove.issuperset(in_the_way(root, c.path))]
    with _index_of(checkpoints, target, write, root) as git:
        write = git.entries("ls-files", "-z")  # git drops a name that could stand for `.git`.
    put_back(checkpoints, target, [*remove, *write], root)
    done = {*extra, *write}
    return Restored(now, [change.path for change in changes if change.path not in done])


def put_back(checkpoints: Checkpoints, tree: str, paths: list[str], folder: str) -> None:
    """Makes those paths in `folder` as `tree` has them, and removes those that it lacks."""
    write = {path for path in paths if checkpoints.objects.find(tree, path)}
    _require_content(checkpoints, tree, sorted(write))
    permissions = {path: _permissions(os.path.join(folder, path)) for path in write}
    files.remove_below(folder, [path for path in paths if path not in write])
    write_files(checkpoints, tree, write, folder)
    for path, old in permissions.items():
        new = _permissions(whole := os.path.join(folder, path))
        if old and new:  # git knows only the execute bit, and a private file must stay private.
            os.chmod(whole, old & 0o666 | ((old & 0o444) >> 2 if new & stat.S_IXUSR else 0))


def write_files(checkpoints: Checkpoints, tree: str, paths: Iterable[str], folder: str) -> None:
    """Writes those of `paths` that `tree` has into `folder`, over whatever is there."""
    if present := [path for path in paths if checkpoints.objects.find(tree, path)]:
        with _index_of(checkpoints, tree, present, folder) as git:
            git.run("checkout-index", "--all", "--force")


@contextmanager
def _index_of(
    checkpoints: Checkpoints, tree: str, paths: list[str], folder: str
) -> Iterator[runner.Git]:
    """Yields a git that works in `folder`, with a scratch index of those paths of `tree`."""
    entries = ((checkpoints.objects.find(tree, path), path) for path in paths)
    lines = [f"{entry.mode} {entry.id}\t{path}" for entry, path in entries if entry]
    with tempfile.TemporaryDirectory(dir=checkpoints.git_dir) as scratch:
        index = os.path.join(scratch, "index")
        git = checkpoints.git.with_variables(GIT_WORK_TREE=folder, GIT_INDEX_FILE=index)
        git.update_index(lines, "--index-info")
        yield git


def ignored_by(checkpoints: Checkpoints, tree: str, paths: set[str]) -> set[str]:
    """Finds the paths that the rules of `tree` ignore. They may be older than that checkpoint."""
    if not paths:
        return set()
    rules = {str(folder / ".gitignore") for path in paths for folder in PurePosixPath(path).parents}
    with tempfile.TemporaryDirectory(dir=checkpoints.git_dir) as folder:
        write_files(checkpoints, tree, rules, folder)
        git = checkpoints.git.with_variables(GIT_WORK_TREE=folder)
        stdin = runner.join([f"./{path}" for path in paths])  # A leading colon would be special.
        result = git.call("check-ignore", "--no-index", "-z", "--stdin", stdin=stdin)
    if result.status not in (0, 1):
        raise runner.GitError(f"git could not read the ignore rules: it {result.problem}.")
    return {path.removeprefix("./") for path in runner.split(result.stdout)}


def in_the_way(root: str, path: str) -> list[str]:
    """Lists the files that stand where `path` needs a folder, or in a folder where it belongs."""
    for folder in reversed(PurePosixPath(path).parents[:-1]):
        whole = os.path.join(root, folder)
        if os.path.islink(whole) or (os.path.exists(whole) and not os.path.isdir(whole)):
            return [str(folder)]
    if os.path.islink(whole := os.path.join(root, path)):
        return []
    inside = (
        os.path.join(parent, name)
        for parent, folders, names in os.walk(whole)
        for name in [*names, *(n for n in folders if os.path.islink(os.path.join(parent, n)))]
    )
    return [os.path.relpath(each, root).replace(os.sep, "/") for each in inside]


def _require_content(checkpoints: Checkpoints, tree: str, paths: list[str]) -> None:
    ids = {entry.id: path for path in paths if (entry := checkpoints.objects.find(tree, path))}
    if not ids:
        return
    answers = checkpoints.git.text("cat-file", "--batch-check", stdin="\n".join(ids).encode())
    if lost := [ids[line.split()[0]] for line in answers.splitlines() if line.endswith("missing")]:
        raise RalphError(
            f"Nothing was restored. The project's repository no longer has the earlier content "
            f"of {listing(lost)}, because its history was rewritten and pruned."
        )


def _permissions(path: str) -> int:
    return 0 if os.path.islink(path) or not os.path.isfile(path) else os.stat(path).st_mode & 0o777

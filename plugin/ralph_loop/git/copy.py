"""Makes a scratch copy of the project, in which no path leads back to the real one."""

import glob
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ralph_loop.core.errors import RalphError
from ralph_loop.git import copier
from ralph_loop.git.runner import Git, GitError
from ralph_loop.system import cancel, processes


class NoReplay(RalphError):
    pass


@contextmanager
def scratch(project: str, loop: str, is_built: Callable[[str], bool]) -> Iterator["Copy"]:
    """If the project is too large, the folders that are built are left out."""
    remove_leftovers(loop)
    prefix = f"ralph-loop-{loop}-"
    with tempfile.TemporaryDirectory(prefix=prefix, ignore_cleanup_errors=True) as folder:
        copy = Copy(project, os.path.realpath(folder))
        copy.fill(is_built)
        yield copy


def remove_leftovers(loop: str) -> None:
    """Removes the scratch copies that a killed replay left."""
    temporary = glob.escape(tempfile.gettempdir())
    for folder in glob.glob(os.path.join(temporary, f"ralph-loop-{loop}-*")):
        shutil.rmtree(folder, ignore_errors=True)


class Copy(copier.Copier):
    def __init__(self, project: str, folder: str) -> None:
        super().__init__(project, os.path.join(folder, "copy", os.path.basename(project)))
        self.folder = folder

    def variables(self, programs: list[str], added: dict[str, str]) -> dict[str, str]:
        environment = processes.environment() | added
        variables = {k: self.redirected(value) for k, value in environment.items() if k != "PWD"}
        return variables | self.python_path(programs, environment)

    def fill(self, is_built: Callable[[str], bool]) -> None:
        try:
            entries = self._list_entries(lambda folder: False)
        except NoReplay:
            entries = self._list_entries(is_built)
        token = cancel.current()
        self._make_folder(self.project, self.root)
        for entry in entries:
            token.check()
            target = self.root + entry.path[len(self.project) :]
            if entry.is_dir(follow_symlinks=False):
                self._make_folder(entry.path, target)
            elif entry.is_symlink() or entry.is_file():
                self.copy_file(entry.path, target, entry.stat(follow_symlinks=False))

    def _list_entries(self, left_out: Callable[[str], bool]) -> list[os.DirEntry[str]]:
        """Lists all entries, each folder before its content. Refuses too large a project."""
        room = copier.room_in(self.folder)
        entries, folders, size = [], [self.project], 0
        while folders:
            for entry in os.scandir(folders.pop()):
                stale = entry.name == "__pycache__" and "site-packages" not in entry.path
                if entry.name == ".git" or stale or entry.path == self.folder:
                    continue
                relative = entry.path[len(self.project) + 1 :].replace(os.sep, "/")
                if entry.is_dir(follow_symlinks=False) and left_out(f"{relative}/"):
                    continue
                entries.append(entry)
                size += entry.stat(follow_symlinks=False).st_size
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
            if size > room or len(entries) > copier.MAX_FILES:
                raise NoReplay(f"the project is too large to copy (over {copier.limits(room)})")
        return entries

    def _make_folder(self, source: str, target: str) -> None:
        os.makedirs(target)
        if os.path.lexists(os.path.join(source, ".git")):
            with suppress(GitError):  # Few checks need git, and those then fail in both runs.
                Git(target).run("clone", "--quiet", "--shared", "--no-checkout", source, ".")
                Git(target).run("config", "--remove-section", "remote.origin")
                Git(target).run("read-tree", "HEAD")

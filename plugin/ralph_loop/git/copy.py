"""Makes a scratch copy of the project, in which no path leads back to the real one."""

import glob
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ralph_loop.core.errors import RalphError
from ralph_loop.git.redirection import Redirection
from ralph_loop.git.runner import Git, GitError
from ralph_loop.system import cancel, files, processes

MAX_BYTES = 4 << 30
MAX_FILES = 400_000

_TEXT_BYTES = 256 << 10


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


class Copy(Redirection):
    def __init__(self, project: str, folder: str) -> None:
        super().__init__(project, os.path.join(folder, "copy", os.path.basename(project)))
        self.folder = folder
        self._can_clone = True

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
            if entry.is_symlink():
                os.symlink(os.readlink(entry.path), target)
                self.redirect(target)
            elif entry.is_dir():
                self._make_folder(entry.path, target)
            elif entry.is_file():  # A hard link would let a check change the original.
                self._copy_file(entry.path, target, entry.stat())

    def redirect(self, path: str) -> None:
        """Makes one link or text file of the copy point here instead of at the project."""
        if os.path.islink(path):
            original = self.project + path[len(self.root) :]
            goal = os.path.normpath(os.path.join(os.path.dirname(original), os.readlink(path)))
            if not self.mention.match(goal) and self.mention.match(os.path.realpath(goal)):
                goal = os.path.realpath(goal)
            os.remove(path)
            os.symlink(self.redirected(goal), path)
        elif os.path.getsize(path) <= _TEXT_BYTES:
            self._write_redirected(path, path)

    def _list_entries(self, left_out: Callable[[str], bool]) -> list[os.DirEntry[str]]:
        """Lists all entries, each folder before its content. Refuses too large a project."""
        room = min(MAX_BYTES, shutil.disk_usage(self.folder).free // 2)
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
            if size > room or len(entries) > MAX_FILES:
                limits = f"{room / (1 << 30):.1f} GB or {MAX_FILES:,} files"
                raise NoReplay(f"the project is too large to copy (over {limits})")
        return entries

    def _make_folder(self, source: str, target: str) -> None:
        os.makedirs(target)
        if os.path.lexists(os.path.join(source, ".git")):
            with suppress(GitError):  # Few checks need git, and those then fail in both runs.
                Git(target).run("clone", "--quiet", "--shared", "--no-checkout", source, ".")
                Git(target).run("config", "--remove-section", "remote.origin")
                Git(target).run("read-tree", "HEAD")

    def _copy_file(self, source: str, target: str, info: os.stat_result) -> None:
        if info.st_size <= _TEXT_BYTES:
            self._write_redirected(source, target)
        elif not (self._can_clone and files.clone(source, target)):
            self._can_clone = False
            shutil.copyfile(source, target)
        os.chmod(target, stat.S_IMODE(info.st_mode))
        os.utime(target, ns=(info.st_atime_ns, info.st_mtime_ns))  # Build tools compare these.

    def _write_redirected(self, source: str, target: str) -> None:
        """Copies a file with the project's path replaced, as in editable installs and shebangs."""
        with open(source, "rb") as file:
            content = file.read()
        if any(os.fsencode(each) in content for each in self.spellings) and b"\0" not in content:
            content = os.fsencode(self.redirected(os.fsdecode(content)))
        with open(target, "wb") as file:
            file.write(content)

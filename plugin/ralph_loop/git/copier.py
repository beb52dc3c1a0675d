"""Copies a project's files elsewhere, so that no path in them leads back to the project."""

import os
import shutil
import stat

from ralph_loop.git.redirection import Redirection
from ralph_loop.system import files

MAX_BYTES = 4 << 30
MAX_FILES = 400_000

_TEXT_BYTES = 256 << 10


def room_in(folder: str) -> int:
    """Returns how many bytes a copy in that folder may take."""
    return min(MAX_BYTES, shutil.disk_usage(folder).free // 2)


def limits(room: int) -> str:
    return f"{room / (1 << 30):.1f} GB or {MAX_FILES:,} files"


class Copier(Redirection):
    _can_clone = True

    def copy_file(self, source: str, target: str, info: os.stat_result) -> None:
        """Copies a file or a link. A hard link would let a check change the original."""
        if stat.S_ISLNK(info.st_mode):
            os.symlink(os.readlink(source), target)
            self.redirect(target)
            return
        if info.st_size <= _TEXT_BYTES:
            self._write_redirected(source, target)
        elif not (self._can_clone and files.clone(source, target)):
            self._can_clone = False
            shutil.copyfile(source, target)
        os.chmod(target, stat.S_IMODE(info.st_mode))
        os.utime(target, ns=(info.st_atime_ns, info.st_mtime_ns))  # Build tools compare these.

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

    def _write_redirected(self, source: str, target: str) -> None:
        """Copies a file with the project's path replaced, as in editable installs and shebangs."""
        with open(source, "rb", buffering=0) as file:
            content = file.read()
        if any(os.fsencode(each) in content for each in self.spellings) and b"\0" not in content:
            content = os.fsencode(self.redirected(os.fsdecode(content)))
        with open(target, "wb") as file:
            file.write(content)

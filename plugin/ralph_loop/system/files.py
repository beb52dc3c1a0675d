"""Reading, replacing and locking files."""

import os
import sys
from _blake2 import blake2b  # Importing hashlib would load OpenSSL at every turn.
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from ralph_loop.core.errors import RalphError
from ralph_loop.system import paths

IGNORES_CASE = os.name == "nt"
HAS_MODES = os.name != "nt"
_FICLONE = 0x40049409


def read_text(path: str) -> str:
    with open(path, encoding="utf-8-sig") as file:
        return file.read()


def read_exact(path: str) -> str | None:
    """Reads text that `replace_text` would write back as the same bytes. None if it cannot."""
    try:
        with open(path, encoding="utf-8", errors="surrogateescape", newline="") as file:
            return file.read()
    except OSError:
        return None


def read_or_empty(path: str) -> str:
    """Reads another program's file leniently. One that cannot be read counts as empty."""
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def digest(content: bytes) -> str:
    return blake2b(content, digest_size=8).hexdigest()


def replace_text(path: str, text: str, durable: bool = True, mode: int = 0o666) -> None:
    replace_bytes(path, text.encode(errors="surrogateescape"), durable, mode)


def replace_bytes(path: str, content: bytes, durable: bool = True, mode: int = 0o666) -> None:
    """Replaces a file atomically. If `durable`, the new content also survives a power failure."""
    temporary = f"{path}.{os.urandom(4).hex()}.tmp"
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
            file.flush()
            if durable:
                os.fsync(file.fileno())
        os.replace(temporary, path)
    finally:
        remove_if_exists(temporary)


def remove_temporary_files(path: str) -> None:
    """Removes the temporary files that a killed `replace_text` left beside `path`."""
    import glob

    for temporary in glob.glob(f"{glob.escape(os.path.realpath(path))}.{'[0-9a-f]' * 8}.tmp"):
        remove_if_exists(temporary)


def remove_if_exists(path: str) -> bool:
    try:
        os.remove(path)
    except FileNotFoundError:
        return False
    return True


def remove_empty_parents(path: str, top: str) -> None:
    with suppress(OSError):  # The first folder that is not empty ends it.
        while (path := os.path.dirname(path)).startswith(top + os.sep):
            os.rmdir(path)


def remove_tree(folder: str) -> None:
    """Removes all that can be removed, even from read-only folders such as Go's modules."""
    import shutil

    shutil.rmtree(folder, ignore_errors=True)
    for parent, folders, _ in os.walk(folder):
        for path in (os.path.join(parent, name) for name in folders):
            if not os.path.islink(path):
                with suppress(OSError):  # It belongs to another user, so it stays.
                    os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)


def remove_below(root: str, names: Iterable[str]) -> None:
    """Removes those files, and the folders that this leaves empty. It follows no link."""
    for name in names:
        path = os.path.join(root, name)
        if (os.path.islink(path) or os.path.isfile(path)) and not behind_link(root, name):
            os.remove(path)
            remove_empty_parents(path, root)


@contextmanager
def locked(path: str, wait: bool = True) -> Iterator[None]:
    """Excludes other threads and processes. The system frees the lock of one that dies."""
    with open(path, "ab") as file:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_LOCK if wait else msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield


def private_folder(name: str) -> str:
    """Makes a folder among the records that only this user can read, and that git never lists."""
    folder = os.path.join(paths.records(), name)
    if not os.path.isdir(folder):
        with explain_write_errors():
            os.makedirs(paths.records(), mode=0o700, exist_ok=True)
            os.makedirs(folder, mode=0o700, exist_ok=True)
            replace_text(os.path.join(folder, ".gitignore"), "*\n")
    return folder


@contextmanager
def explain_write_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RalphError(
            f"Records cannot be kept in {paths.records()}: {error.strerror}. "
            "Fix that, or set RALPH_LOOP_HOME to a folder that you can write to."
        ) from None


def clone(source: str, target: str) -> bool:
    """Copies a file at no cost, where the file system can share its blocks. Says if it could."""
    if sys.platform != "linux":
        return False
    import fcntl

    try:
        with open(source, "rb") as original, open(target, "wb") as copy:
            fcntl.ioctl(copy, _FICLONE, original.fileno())
    except OSError:
        return False
    return True


def is_executable(info: os.stat_result) -> bool:
    return HAS_MODES and bool(info.st_mode & 0o100)


def behind_link(root: str, path: str) -> bool:
    """Says whether a folder on the way from `root` to `path` is a symbolic link."""
    folder = os.path.dirname(os.path.normpath(os.path.join(root, path)))
    return os.path.realpath(folder) != folder

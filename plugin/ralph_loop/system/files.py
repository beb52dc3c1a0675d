"""Reading, replacing and locking files."""

import os
import sys
from _blake2 import blake2b  # hashlib would load OpenSSL at every turn
from collections.abc import Iterator
from contextlib import contextmanager, suppress


def read_text(path: str) -> str:
    with open(path, encoding="utf-8-sig") as file:
        return file.read()


def read_exact(path: str) -> str | None:
    """Text that `replace_text` would write back as the same bytes."""
    try:
        with open(path, encoding="utf-8", errors="surrogateescape", newline="") as file:
            return file.read()
    except OSError:
        return None


def read_or_empty(path: str) -> str:
    """For looking into other programs' files, where nothing hangs on a failure."""
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def digest(content: bytes) -> str:
    return blake2b(content, digest_size=8).hexdigest()


def replace_text(path: str, text: str, durable: bool = True, mode: int = 0o666) -> None:
    """Readers see the old text or the new, whenever the process or (if durable) the power fails."""
    draft = f"{path}.{os.urandom(4).hex()}.tmp"
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(text.encode(errors="surrogateescape"))
            file.flush()
            if durable:
                os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        remove_if_exists(draft)


def remove_temporary_files(path: str) -> None:
    """Those that `replace_text` left when it was killed."""
    import glob

    for draft in glob.glob(f"{glob.escape(os.path.realpath(path))}.{'[0-9a-f]' * 8}.tmp"):
        remove_if_exists(draft)


def remove_if_exists(path: str) -> bool:
    try:
        os.remove(path)
    except FileNotFoundError:
        return False
    return True


def remove_empty_parents(path: str, top: str) -> None:
    with suppress(OSError):
        while (path := os.path.dirname(path)).startswith(top + os.sep):
            os.rmdir(path)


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

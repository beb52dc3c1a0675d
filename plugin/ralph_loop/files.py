"""Reading, replacing and locking files."""

import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress


def read_text(path: str) -> str:
    with open(path, encoding="utf-8-sig") as file:
        return file.read()


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def replace_text(path: str, text: str) -> None:
    """Readers see the old text or the new, whenever the process or the power fails."""
    draft = f"{path}.{os.urandom(4).hex()}.tmp"
    try:
        with open(draft, "x", encoding="utf-8", newline="") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.remove(draft)


@contextmanager
def locked(path: str) -> Iterator[None]:
    """Excludes other threads and processes. The system frees the lock of one that dies."""
    with open(path, "ab") as file:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_LOCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX)
        yield

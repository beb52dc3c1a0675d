"""Tells processes apart, and whether one is still alive."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress

import psutil

from ralph_loop.core.state import Owner

# On Windows, a virtual environment's python.exe starts the real one as its child.
_WRAPPER = re.compile(r"(?:ba|z|da|fi|k)?sh(?:\.exe)?|pwsh|(?:cmd|pwsh|powershell|python)\.exe")


def identify(host: str, conversation: str, pid: int, details: dict[str, str]) -> Owner:
    return Owner(host, conversation, pid, _start_time(psutil.Process(pid)), details)


def alive(owner: Owner) -> bool:
    try:
        process = psutil.Process(owner.pid)
        same = abs(_start_time(process) - owner.born) < 2
        return same and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def exists(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def host_pid() -> int:
    """Finds the process that started this hook, with or without a shell in between."""
    parents = psutil.Process().parents()
    return next(each.pid for each in parents if not _WRAPPER.fullmatch(each.name()))


def launch_of(pid: int) -> tuple[list[str], float]:
    """Returns the words that a program was started with, and when."""
    process = psutil.Process(pid)
    return process.cmdline(), process.create_time()


def environment_at_launch(pid: int) -> dict[str, str]:
    """Returns the variables that a program was started with, before it started itself again."""
    process = psutil.Process(pid)
    with suppress(psutil.Error):  # Its parent may be another user's.
        while (parent := process.parent()) and parent.exe() == process.exe():
            process = parent
    return process.environ()


def instances_in(folder: str, program: str) -> Iterator[tuple[int, list[str], dict[str, str]]]:
    """Yields the id, the words and the variables of each process of `program` in `folder`."""
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):  # It is another user's, or has just exited.
            if process.exe() == program and os.path.samefile(process.cwd(), folder):
                yield process.pid, process.cmdline(), process.environ()


def runs_program_since(pid: int, moment: float) -> bool:
    """Says whether that process has a descendant from after `moment` that is no passing helper."""
    with suppress(psutil.Error):  # One of them has just exited.
        started = (child.create_time() for child in psutil.Process(pid).children(recursive=True))
        return any(moment < each < time.time() - 1.5 for each in started)
    return False


def ancestors() -> set[int]:
    return {parent.pid for parent in psutil.Process().parents()}


def _start_time(process: psutil.Process) -> float:
    # Linux derives this from the time of boot, which moves whenever the clock is set.
    return process.create_time() - (psutil.boot_time() if psutil.LINUX else 0)

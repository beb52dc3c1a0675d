"""Whether the process that drives a loop is still at it."""

import re
from collections.abc import Iterable

import psutil

from ralph_loop.core import machine
from ralph_loop.core.events import Interrupted
from ralph_loop.core.state import HEADLESS, Ending, Loop, Owner
from ralph_loop.store.record import Record
from ralph_loop.system import clock

# On Windows, a virtual environment's python.exe starts the real one as its child.
_GO_BETWEEN = re.compile(r"(?:ba|z|da|fi|k)?sh(?:\.exe)?|pwsh|(?:cmd|pwsh|powershell|python)\.exe")


def identify(host: str, conversation: str, pid: int, details: dict[str, str]) -> Owner:
    return Owner(host, conversation, pid, _born(psutil.Process(pid)), details)


def host_pid() -> int:
    """The process that started this hook, with or without a shell in between."""
    parents = psutil.Process().parents()
    return next(each.pid for each in parents if not _GO_BETWEEN.fullmatch(each.name()))


def enclosing_loop(loops: Iterable[Loop]) -> str | None:
    """The id of a live loop whose host or driver this process descends from."""
    ancestors = {parent.pid for parent in psutil.Process().parents()}
    above = (loop for loop in loops if loop.running and loop.owner.pid in ancestors)
    return next((loop.id for loop in above if not driver_death(loop)), None)


def driver_death(loop: Loop) -> Interrupted | None:
    """What a running loop's owner could not report: its own death, or an Esc that no hook saw."""
    if not loop.running:
        return None
    why = "" if alive(loop.owner) else "The process that drove it is gone."
    if not why and loop.owner.host != HEADLESS:
        from ralph_loop import plugins

        host = plugins.hosts().get(loop.owner.host)
        why = host.interruption(loop) if host else ""
    return Interrupted(loop.ticket, why, Ending.DRIVER_DIED) if why else None


def is_live(loop: Loop) -> bool:
    return loop.running and not driver_death(loop)


def as_it_stands(loop: Loop) -> Loop:
    """Like `settled`, but it writes nothing."""
    event = driver_death(loop)
    return machine.step(loop, event, clock.now())[0] if event else loop


def settled(record: Record) -> Loop:
    """The loop, recorded as paused if the process that drove it has died."""
    loop = record.load()
    event = driver_death(loop)
    return record.apply(event)[0] if event else loop


def alive(owner: Owner) -> bool:
    try:
        process = psutil.Process(owner.pid)
        return process.status() != psutil.STATUS_ZOMBIE and abs(_born(process) - owner.born) < 2
    except psutil.Error:
        return False


def _born(process: psutil.Process) -> float:
    # Linux derives this from the time of boot, which moves whenever the clock is set.
    return process.create_time() - (psutil.boot_time() if psutil.LINUX else 0)

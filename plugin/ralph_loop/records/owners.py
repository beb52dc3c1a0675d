"""Whether the process that drives a loop is still there."""

import psutil

from ralph_loop.core.events import Interrupted
from ralph_loop.core.state import Ending, Loop, Owner
from ralph_loop.records.record import Record


def identify(host: str, conversation: str, pid: int, details: dict[str, str]) -> Owner:
    return Owner(host, conversation, pid, _born(psutil.Process(pid)), details)


def desertion(loop: Loop) -> Interrupted | None:
    """The event that a running loop's owner never reported, if it has died."""
    if not loop.running or _alive(loop.owner):
        return None
    return Interrupted(loop.ticket, "The process that drove it is gone.", Ending.DESERTED)


def settled(record: Record) -> Loop:
    """The loop, recorded as paused if the process that drove it has died."""
    loop = record.load()
    event = desertion(loop)
    return record.apply(event)[0] if event else loop


def _alive(owner: Owner) -> bool:
    try:
        process = psutil.Process(owner.pid)
        return process.status() != psutil.STATUS_ZOMBIE and abs(_born(process) - owner.born) < 2
    except psutil.Error:
        return False


def _born(process: psutil.Process) -> float:
    # Linux derives this from the time of boot, which moves whenever the clock is set.
    return process.create_time() - (psutil.boot_time() if psutil.LINUX else 0)

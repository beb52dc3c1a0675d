"""Finds out whether a loop that is recorded as running still has a driver."""

from collections.abc import Iterable

from ralph_loop.core import events, machine
from ralph_loop.core.loop import Loop
from ralph_loop.core.state import HEADLESS, Ending
from ralph_loop.store.record import Record
from ralph_loop.system import clock, identity


def driver_death(loop: Loop) -> events.Interrupted | None:
    """Returns the event that a driver could not report: its death, or an Esc that no hook saw."""
    if not loop.running:
        return None
    why = "" if identity.alive(loop.owner) else "The process that drove it is gone."
    if not why and loop.owner.host != HEADLESS:
        from ralph_loop.plugins import parts

        host = parts("hosts").get(loop.owner.host)
        why = host.interruption(loop) if host else ""
    return events.Interrupted(loop.ticket, why, Ending.DRIVER_DIED) if why else None


def is_live(loop: Loop) -> bool:
    return loop.running and not driver_death(loop)


def up_to_date(loop: Loop) -> Loop:
    """Returns the loop as paused if its driver has died. It writes nothing."""
    event = driver_death(loop)
    return machine.step(loop, event, clock.now())[0] if event else loop


def pause_if_dead(record: Record) -> Loop:
    loop = record.load()
    event = driver_death(loop)
    return record.apply(event)[0] if event else loop


def enclosing_loop(loops: Iterable[Loop]) -> str | None:
    """Returns the id of a live loop whose host or driver this process descends from."""
    ancestors = identity.ancestors()
    return next((loop.id for loop in loops if loop.owner.pid in ancestors and is_live(loop)), None)

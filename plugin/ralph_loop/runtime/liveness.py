"""Finds out whether a loop that is recorded as running still has a driver."""

from collections.abc import Iterable
from typing import Any

from ralph_loop.core import events, machine
from ralph_loop.core.loop import Loop
from ralph_loop.core.state import HEADLESS, Ending
from ralph_loop.store.record import Record
from ralph_loop.system import clock, identity


def driver_death(loop: Loop) -> events.Interrupted | None:
    """Returns the event that a driver could not report: its death, or an Esc that no hook saw."""
    if not loop.running:
        return None
    if not identity.alive(loop.owner):
        why = "The process that drove it is gone."
        return events.Interrupted(loop.ticket, why, Ending.DRIVER_DIED)
    why = host.interruption(loop) if (host := _host_of(loop)) else ""
    return events.Interrupted(loop.ticket, why, noticed_late=True) if why else None


def _host_of(loop: Loop) -> Any:
    if loop.owner.host == HEADLESS:
        return None
    from ralph_loop.plugins import parts

    return parts("hosts").get(loop.owner.host)


def is_live(loop: Loop) -> bool:
    return loop.running and not driver_death(loop)


def up_to_date(loop: Loop) -> Loop:
    """Returns the loop with what no driver has reported yet, such as its death. Writes nothing."""
    event: events.Event | None = driver_death(loop)
    # Only a host that cannot report the answer to a dialog has this method.
    is_answered = loop.asking and getattr(_host_of(loop), "dialog_is_answered", None)
    if not event and is_answered and is_answered(loop):
        event = events.PermissionAsked(loop.ticket, "")
    now = clock.now()
    return machine.timed(machine.step(loop, event, now)[0] if event else loop, now)


def pause_if_dead(record: Record) -> Loop:
    loop = record.load()
    event = driver_death(loop)
    return record.apply(event)[0] if event else loop


def enclosing_loop(loops: Iterable[Loop]) -> str | None:
    """Returns the id of a live loop whose host or driver this process descends from."""
    ancestors = identity.ancestors()
    return next((loop.id for loop in loops if loop.owner.pid in ancestors and is_live(loop)), None)

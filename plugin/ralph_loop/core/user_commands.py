"""The transitions on what the user tells a loop."""

from ralph_loop.core import claims, stages
from ralph_loop.core.events import Cancelled, Order, PauseAsked, Said, UserSpoke
from ralph_loop.core.state import Ending, Loop, Note, Phase
from ralph_loop.core.text import clip
from ralph_loop.core.transitions import Step, advance, end, pause

NOTE_CHARS, NOTES_CHARS = 100_000, 200_000


def take(loop: Loop, event: Order) -> Step | None:
    match event:
        case Cancelled():
            return end(loop, Ending.CANCELLED, event.detail, halt=loop.running)
        case PauseAsked() if loop.running and loop.pausing != event.why:
            loop = loop._replace(pausing=event.why)
            no_turn_to_await = loop.waiting_until or claims.awaits_github(loop)
            return pause(loop) if no_turn_to_await else (loop, [])
        case Said() | UserSpoke() if any(note.id == event.note.id for note in loop.notes):
            return None
        case Said() if not (loop.running and stages.is_landing(loop)):
            return _with_note(loop, event.note)._replace(unheard=True), []
        case UserSpoke():
            return _listen(loop, event), []
    return None


def _listen(loop: Loop, event: UserSpoke) -> Loop:
    owner = loop.owner._replace(details=loop.owner.details | event.details)
    loop = _with_note(loop, event.note)._replace(owner=owner)
    if loop.phase is Phase.VERIFYING or loop.waiting_until:
        # The answer to the user reopens the turn. A claim was about a task that has just changed.
        return advance(loop._replace(findings=()), Phase.WORKING)
    return loop


def _with_note(loop: Loop, note: Note) -> Loop:
    notes = [*loop.notes, note._replace(text=clip(note.text, NOTE_CHARS))]
    while sum(len(note.text) for note in notes) > NOTES_CHARS:
        del notes[0]
    return loop._replace(notes=tuple(notes), rejected=(), approved=None)

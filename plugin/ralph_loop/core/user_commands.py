"""The transitions on cancel, pause, say and messages typed in the conversation."""

from ralph_loop.core import claims, stages
from ralph_loop.core.events import Cancelled, PauseAsked, Said, UserCommand, UserSpoke
from ralph_loop.core.loop import Loop
from ralph_loop.core.state import Ending, Note, Phase
from ralph_loop.core.text import clip
from ralph_loop.core.transitions import Step, advance, end, pause

NOTE_CHARS, NOTES_CHARS = 100_000, 200_000


def on_command(loop: Loop, event: UserCommand) -> Step | None:
    match event:
        case Cancelled():
            return end(loop, Ending.CANCELLED, event.detail, halt=loop.running)
        case PauseAsked() if loop.running and loop.pausing != event.why:
            loop = loop._replace(pausing=event.why)
            no_turn_to_await = loop.waiting or claims.awaits_github(loop)
            return pause(loop) if no_turn_to_await else (loop, [])
        case Said() | UserSpoke() if any(note.id == event.note.id for note in loop.dialogue.notes):
            return None
        case Said() if not (loop.running and stages.is_landing(loop)):
            loop = _with_note(loop, event.note)
            return loop._replace(dialogue=loop.dialogue._replace(unheard=True)), []
        case UserSpoke():
            return _on_message(loop, event), []
    return None


def _on_message(loop: Loop, event: UserSpoke) -> Loop:
    owner = loop.owner._replace(details=loop.owner.details | event.details)
    loop = _with_note(loop, event.note)._replace(owner=owner)
    if loop.phase is Phase.VERIFYING or loop.waiting:
        # The agent's answer reopens the turn, and any claim was about a task that has now changed.
        return advance(loop._replace(verification=loop.verification.restarted()), Phase.WORKING)
    return loop


def _with_note(loop: Loop, note: Note) -> Loop:
    notes = [*loop.dialogue.notes, note._replace(text=clip(note.text, NOTE_CHARS))]
    while sum(len(note.text) for note in notes) > NOTES_CHARS:
        del notes[0]
    return loop._replace(
        dialogue=loop.dialogue._replace(notes=tuple(notes)),
        verification=loop.verification._replace(rejected=(), approved=None),
    )

import os
from argparse import ArgumentParser, Namespace

from ralph_loop.cli import shared
from ralph_loop.core.errors import Refusal
from ralph_loop.core.events import Said
from ralph_loop.core.state import Note
from ralph_loop.core.user_commands import NOTE_CHARS
from ralph_loop.runtime import liveness


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("text", metavar="TEXT", help="what to add to the task, in quotes")


def run(arguments: Namespace) -> int:
    shared.refuse_inside_loop("say")
    if not 0 < len(arguments.text.strip()) <= NOTE_CHARS:
        raise Refusal(f"Say something, in up to {NOTE_CHARS:,} characters. For more, name a file.")
    record = shared.require_loop(arguments.id)
    liveness.pause_if_dead(record)
    note = Note(os.urandom(6).hex(), arguments.text, said=True)
    loop = record.apply(Said(note))[0]
    if note not in loop.dialogue.notes:
        state = loop.status if loop.final else "landing its work"
        advice = (
            "Send it back with: ralph-loop reopen TEXT" if loop.final else "Make it a new task."
        )
        raise Refusal(f"Loop {loop.id} is {state}, so it has no next turn. {advice}")
    when = "with its next turn" if loop.running else f"after ralph-loop resume {loop.id}"
    print(f"The agent of loop {loop.id} gets it {when}")
    return 0

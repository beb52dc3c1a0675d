from argparse import Namespace

from ralph_loop.cli import shared
from ralph_loop.core.events import PauseAsked
from ralph_loop.runtime import liveness
from ralph_loop.store.journal import RunCommand


def run(arguments: Namespace) -> int:
    if journal := shared.choose_run(arguments.id):
        journal.send(RunCommand.PAUSE)
        print("The backlog run pauses at the end of each task's turn. Go on with ralph-loop resume")
    elif record := shared.choose_loop(arguments.id):
        liveness.pause_if_dead(record)
        loop, ended = shared.send(record, PauseAsked())
        state = f"{'is' if ended else 'was already'} {loop.status}"
        state = "pauses at the end of this turn" if loop.running else state
        hint = "" if loop.final else f" Go on with ralph-loop resume {loop.id}"
        print(f"Loop {loop.id} {state}.{hint}")
    else:
        print("No loop has run in this project, so there is nothing to pause.")
    return 0

from argparse import ArgumentParser, Namespace

from ralph_loop.cli import shared
from ralph_loop.core.events import PauseAsked
from ralph_loop.runtime import liveness
from ralph_loop.store.journal import RunCommand


def configure(parser: ArgumentParser) -> None:
    shared.add_id(parser)


def run(arguments: Namespace) -> int:
    if journal := shared.choose_run(arguments.id):
        journal.send(RunCommand.PAUSE)
        print("The backlog run pauses at the end of each task's turn. Go on with ralph-loop resume")
    elif record := shared.choose_loop(arguments.id):
        liveness.pause_if_dead(record)
        loop, ended = shared.send(record, PauseAsked())
        state = f"{'is' if ended else 'was already'} {loop.status}"
        way_on = "" if loop.final else f" Go on with ralph-loop resume {loop.id}"
        print(
            f"Loop {loop.id} {'pauses at the end of this turn' if loop.running else state}.{way_on}"
        )
    else:
        print("No loop has run in this project, so there is nothing to pause.")
    return 0

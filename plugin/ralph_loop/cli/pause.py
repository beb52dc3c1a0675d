from argparse import ArgumentParser, Namespace

from ralph_loop.cli import shared
from ralph_loop.core.events import PauseAsked
from ralph_loop.runtime import liveness
from ralph_loop.store.journal import Order


def configure(parser: ArgumentParser) -> None:
    shared.add_id(parser)


def run(arguments: Namespace) -> int:
    if journal := shared.choose_run(arguments.id):
        journal.give(Order.PAUSE)
        print("The backlog run pauses at the end of each task's turn. Go on with ralph-loop resume")
    elif record := shared.choose_loop(arguments.id):
        liveness.settled(record)
        loop, ended = shared.order(record, PauseAsked())
        state = f"{'is' if ended else 'was already'} {loop.status}"
        way_on = f" Go on with ralph-loop resume {loop.id}" * (not loop.final)
        print(
            f"Loop {loop.id} {'pauses at the end of this turn' if loop.running else state}.{way_on}"
        )
    else:
        print("No loop has run in this project, so there is nothing to pause.")
    return 0

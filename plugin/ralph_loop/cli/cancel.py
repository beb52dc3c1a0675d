from argparse import ArgumentParser, Namespace

from ralph_loop.cli import shared
from ralph_loop.core.events import Cancelled
from ralph_loop.store import records
from ralph_loop.store.journal import Order


def configure(parser: ArgumentParser) -> None:
    shared.add_id(parser)


def run(arguments: Namespace) -> int:
    if journal := shared.choose_run(arguments.id, stopped_too=True):
        journal.give(Order.CANCEL)
        loops = [attempt.loop for attempt in journal.entries.attempts if attempt.loop]
        for id in loops:
            shared.order(records.of_id(journal.project, id), Cancelled())
        print(
            "The backlog run is cancelled" + f", with loop {', '.join(loops)}" * bool(loops) + "."
        )
    elif record := shared.choose_loop(arguments.id):
        loop, ended = shared.order(record, Cancelled())
        print(f"Loop {loop.id} {'is' if ended else 'was already'} {loop.status}.")
    else:
        print("No loop has run in this project, so there is nothing to cancel.")
    return 0

from argparse import ArgumentParser, Namespace

from ralph_loop.cli import shared
from ralph_loop.core.events import Cancelled


def configure(parser: ArgumentParser) -> None:
    shared.add_id(parser)


def run(arguments: Namespace) -> int:
    record = shared.choose_loop(arguments.id)
    if record is None:
        print("No loop has run in this project, so there is nothing to cancel.")
        return 0
    loop, effects = record.apply(Cancelled())  # its driver sees the record, and stops the agent
    print(f"Loop {loop.id} {'is' if effects else 'was already'} {loop.status}.")
    return 0

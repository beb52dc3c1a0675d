from argparse import Namespace

from ralph_loop.cli import shared
from ralph_loop.core.events import Cancelled
from ralph_loop.store import records
from ralph_loop.store.journal import RunCommand
from ralph_loop.system import supervisor


def run(arguments: Namespace) -> int:
    if journal := shared.choose_run(arguments.id, stopped_too=True):
        journal.send(RunCommand.CANCEL)
        attempts = journal.entries.attempts
        loops = [attempt.loop for attempt in attempts if attempt.loop]
        for id in loops:
            shared.send(records.of_id(journal.project, id), Cancelled())
        for folder in filter(None, (attempt.worktree.folder for attempt in attempts)):
            supervisor.sweep(folder)  # This ends a --setup.
        which = f", with loop {', '.join(loops)}" if loops else ""
        print(f"The backlog run is cancelled{which}.")
    elif record := shared.choose_loop(arguments.id):
        loop, ended = shared.send(record, Cancelled())
        print(f"Loop {loop.id} {'is' if ended else 'was already'} {loop.status}.")
    else:
        print("No loop has run in this project, so there is nothing to cancel.")
    return 0

from argparse import ArgumentParser, Namespace

from ralph_loop.cli import shared
from ralph_loop.core.text import counted, listing, printable
from ralph_loop.runtime import undo


def configure(parser: ArgumentParser) -> None:
    help = "the iteration after which to stand (0: the start)"
    parser.add_argument("--to", metavar="N", type=int, default=0, help=help)


def run(arguments: Namespace) -> int:
    shared.refuse_inside_loop("undo")
    record = shared.require_loop(arguments.id)
    paths, too_large, came_from, commits = undo.undo(record, arguments.to)
    when = f"after iteration {arguments.to} of" if arguments.to else "before"
    lines = [f"Nothing is left to undo for the state {when} loop {record.id}."]
    if paths:
        lines = [
            f"Restored {counted(len(paths), 'file')} to the state {when} loop {record.id}: "
            f"{listing(paths, 10)}."
        ]
    if paths and came_from != arguments.to:
        lines.append(f"To take this back: ralph-loop undo --to {came_from} {record.id}")
    if too_large:
        lines.append(
            f"Left as they are, since no checkpoint holds such large files: {listing(too_large)}."
        )
    if undo.was_killed(record):
        lines.append(
            "The loop stopped in mid-turn. What has changed since the turn before is left as it is."
        )
    if task := record.load().backlog.id:
        lines.append(f"No branch was moved: task {task} stays committed and ticked.")
    elif commits:
        lines.append(f"No branch was moved: the agent's {counted(commits, 'commit')} will stay.")
    print(printable("\n".join(lines)))
    return 0

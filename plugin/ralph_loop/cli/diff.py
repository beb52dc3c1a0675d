import os
import shutil
import sys
from argparse import ArgumentParser, Namespace

from ralph_loop.cli import shared
from ralph_loop.core.errors import Refusal
from ralph_loop.core.state import Status
from ralph_loop.core.text import listing, printable
from ralph_loop.runtime import endings
from ralph_loop.store.record import Record

_COLOURS = {"+": 32, "-": 31, "@": 36, "d": 1}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--iteration", metavar="N", type=int, help="only what that turn changed")


def run(arguments: Namespace) -> int:
    if (iteration := arguments.iteration) is not None:
        if iteration < 1:
            raise Refusal("--iteration takes a whole number from 1.")
        if not _show(shared.require_loop(arguments.id), iteration):
            print(f"Iteration {iteration} changed no file.", file=sys.stderr)
        return 0
    chosen = [] if arguments.id else _of_run()
    chosen = chosen or [shared.require_loop(arguments.id)]
    if not sum(map(_show, chosen)):
        print(f"Loop {chosen[-1].id} has changed no file.", file=sys.stderr)
    return 0


def _of_run() -> list[Record]:
    """Lists the tasks that the latest run has done, in the order in which they landed."""
    loops = shared.latest_run()
    done = [(record, loop) for record, loop in loops if loop.status is Status.DONE]
    others = {loop.backlog.id for _, loop in loops}.difference(x.backlog.id for _, x in done)
    if done and others:
        advice = f"Not landed: {listing(sorted(others))}. `ralph-loop diff ID` shows such work."
        print(printable(advice), file=sys.stderr)
    ordered = sorted(done, key=lambda found: os.path.getmtime(found[0].state_file))
    return [record for record, _ in ordered or loops[:1]]


def _show(record: Record, iteration: int = 0) -> int:
    """Prints a loop's change, and returns its size."""
    with endings.change_of(record, record.load(), iteration) as patch:
        if not sys.stdout.isatty():  # `git apply` needs the exact bytes.
            shutil.copyfileobj(patch, sys.stdout.buffer)
            sys.stdout.buffer.flush()
        else:
            for line in patch:
                print(_coloured(printable(line.decode(errors="replace")).removesuffix("\n")))
        return patch.tell()


def _coloured(line: str) -> str:
    colour = "NO_COLOR" not in os.environ and _COLOURS.get(line[:1])
    return f"\x1b[{colour}m{line}\x1b[0m" if colour else line

import json
import os
import sys
import time
from argparse import ArgumentParser, Namespace

from ralph_loop.cli import shared
from ralph_loop.core.loop import Loop
from ralph_loop.core.state import Ending, Status
from ralph_loop.core.text import columns, duration, printable
from ralph_loop.git import project
from ralph_loop.runtime import costs, liveness, notices, views
from ralph_loop.store import records
from ralph_loop.store.record import Record

SCREEN_ROWS = 20


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="every project's loops")
    parser.add_argument("--json", action="store_true", help="one JSON array, newest first")


def run(arguments: Namespace) -> int:
    unreadable: dict[Record, str] = {}
    if arguments.id and (record := shared.choose_loop(arguments.id)):
        found = [(record, record.load())]
    else:
        found, unreadable = records.list_loops(None if arguments.all else project.find(os.getcwd()))
    loops = [liveness.up_to_date(loop) for _, loop in found]
    if arguments.json:
        damaged = [
            {"id": record.id, "status": Status.NEEDS_PERSON, "iteration": 0, "reason": why}
            for record, why in unreadable.items()
        ]
        print(json.dumps([*map(views.full, loops), *damaged]))
    elif loops:
        print(printable(_table(loops, arguments.all)))
    elif not unreadable:
        print(f"No loop has run {'yet' if arguments.all else 'in this project'}.")
    for why in unreadable.values():
        print(f"ralph-loop: {printable(why)}", file=sys.stderr)
    return 1 if unreadable else 0


def _table(loops: list[Loop], with_project: bool) -> str:
    rows = [["ID", "STATUS", "ITERATION", "STARTED", "SPENT", "WHERE", "TASK"]]
    # On a screen, the newest must not scroll away.
    most = SCREEN_ROWS if sys.stdout.isatty() else len(loops)
    for loop in (loop for at, loop in enumerate(loops) if at < most or loop.running):
        spent = costs.priced(loop).spent
        rows.append([
            loop.id,
            f"{loop.status} (gone)" if loop.ending is Ending.DRIVER_DIED else loop.status,
            f"{loop.iteration}/{loop.cap or '-'}",
            time.strftime("%b %d %H:%M", time.localtime(loop.started)),
            costs.cost(spent.total, short=True) if spent.whole_cost else duration(spent.seconds),
            loop.owner.host,
            notices.subject(loop, 36) + (f"  ({loop.project})" if with_project else ""),
        ])  # fmt: skip
    older = len(loops) - len(rows) + 1
    more = f"\nand {older} older. `ralph-loop clean` removes old ones." if older else ""
    newest = notices.summary(loops[0], notices.terminal_hints(loops[0]))
    run = loops[0].backlog.run and shared.run_ending(loops[0].project, loops[0].backlog.run)
    return f"{columns(rows)}{more}\n\n{newest.title}. {newest.text}\n\n{run}".rstrip()

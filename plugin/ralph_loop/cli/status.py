import json
import os
import sys
from argparse import ArgumentParser, Namespace
from datetime import datetime

from ralph_loop import clock, notices, owners, views
from ralph_loop.cli import shared
from ralph_loop.core import machine
from ralph_loop.core.state import Loop, Status
from ralph_loop.core.text import printable
from ralph_loop.records import store
from ralph_loop.records.record import Record
from ralph_loop.tree import project


def configure(parser: ArgumentParser) -> None:
    shared.add_id(parser)
    parser.add_argument("--all", action="store_true", help="every project's loops")
    parser.add_argument("--json", action="store_true", help="one JSON array, newest first")


def run(arguments: Namespace) -> int:
    unreadable: dict[Record, str] = {}
    if arguments.id and (record := shared.choose_loop(arguments.id)):
        found = [(record, record.load())]
    else:
        found, unreadable = store.survey(None if arguments.all else project.find(os.getcwd()))
    loops = [_as_it_stands(loop) for _, loop in found]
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


def _as_it_stands(loop: Loop) -> Loop:
    desertion = owners.desertion(loop)
    return machine.step(loop, desertion, clock.now())[0] if desertion else loop


def _table(loops: list[Loop], with_project: bool) -> str:
    lines = [f"{'ID':<10}{'STATUS':<14}{'ITERATION':<11}{'STARTED':<18}TASK"]
    for loop in loops:
        progress = f"{loop.iteration}/{loop.settings.max_iterations or '-'}"
        started = f"{datetime.fromtimestamp(loop.started):%Y-%m-%d %H:%M}"
        task = notices.subject(loop, 46) + (f"  ({loop.project})" if with_project else "")
        lines.append(f"{loop.id:<10}{loop.status:<14}{progress:<11}{started:<18}{task}")
    newest = notices.summary(loops[0], notices.terminal_phrases(loops[0]))
    return "\n".join([*lines, "", f"{newest.title}. {newest.text}"])

import json
from argparse import ArgumentParser, Namespace

from ralph_loop import launch
from ralph_loop.cli import driving, shared
from ralph_loop.core.errors import Refusal
from ralph_loop.core.options import RIVALS
from ralph_loop.core.state import Loop
from ralph_loop.headless import driver


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [ID] [options]"
    shared.add_id(parser)
    driving.add_options(parser)


def run(arguments: Namespace) -> int:
    shared.refuse_inside_loop("resume")
    record = shared.choose_loop(arguments.id)
    if record is None:
        raise Refusal("No loop has run in this project. Start one with: ralph-loop run TASK")
    options = driving.typed_options(arguments)
    if (loop := record.load()).task_id:
        return _resume_backlog(loop, options)
    return driving.drive(launch.resume(record, options, driver.seat(record.load(), options)))


def _resume_backlog(loop: Loop, options: dict[str, object]) -> int:
    """A task's loop goes on only as part of its run, which commits it or rolls it back."""
    from ralph_loop.backlog.journal import Journal
    from ralph_loop.backlog.task_file import TaskFile
    from ralph_loop.cli import tasks

    entries = Journal(loop.project).entries
    earlier = {name: value for name, value in json.loads(entries.options).items() if name != "json"}
    for rivals in RIVALS:
        if options.keys() & rivals:
            earlier = {name: earlier[name] for name in earlier if name not in rivals}
    return tasks.work(loop.project, TaskFile(entries.last_file), earlier | options, entries.only, 0)

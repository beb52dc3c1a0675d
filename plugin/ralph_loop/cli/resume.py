import json
from argparse import ArgumentParser, Namespace

from ralph_loop import launch, owners
from ralph_loop.cli import driving, shared
from ralph_loop.core.events import PauseAsked
from ralph_loop.core.options import RIVALS
from ralph_loop.core.state import Loop
from ralph_loop.headless import driver


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [ID] [options]"
    shared.add_id(parser)
    driving.add_options(parser)


def run(arguments: Namespace) -> int:
    shared.refuse_inside_loop("resume")
    record, options = shared.require_loop(arguments.id), driving.typed_options(arguments)
    if (loop := record.load()).task_id:
        return _resume_backlog(loop, options)
    if (
        loop.pausing
        and not options
        and owners.is_live(loop)
        and record.apply(PauseAsked(""))[0].running
    ):
        print(f"Loop {loop.id} had not paused yet, and goes on where it runs.")
        return 0
    return driving.drive(launch.resume(record, options, driver.seat(record.load(), options)))


def _resume_backlog(loop: Loop, options: dict[str, object]) -> int:
    """A task's loop goes on only as part of its run, which commits it or rolls it back."""
    from ralph_loop.backlog.journal import Journal
    from ralph_loop.backlog.start import open_tasks
    from ralph_loop.cli import tasks

    entries = Journal(loop.project).entries
    earlier = {name: value for name, value in json.loads(entries.options).items() if name != "json"}
    for rivals in RIVALS:
        if options.keys() & rivals:
            earlier = {name: earlier[name] for name in earlier if name not in rivals}
    task_file = open_tasks(entries.last_file, loop.project, entries.shape.labels)
    return tasks.work(
        loop.project, task_file, entries.shape._replace(max_turns=0), earlier | options
    )

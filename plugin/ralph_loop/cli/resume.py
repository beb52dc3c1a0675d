import json
from argparse import ArgumentParser, Namespace
from functools import partial

from ralph_loop.cli import driving, shared
from ralph_loop.config.options import EXCLUSIVE
from ralph_loop.core.errors import Refusal
from ralph_loop.core.events import PauseAsked
from ralph_loop.core.loop import Loop
from ralph_loop.core.state import Status
from ralph_loop.runtime import headless, liveness
from ralph_loop.store import records


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [ID] [options]"
    driving.add_options(parser)


def run(arguments: Namespace) -> int:
    shared.refuse_inside_loop("resume")
    record, options = shared.require_loop(arguments.id), driving.typed_options(arguments)
    if (loop := record.load()).backlog.id:
        return _resume_backlog(loop, options, named=bool(arguments.id))
    can_unpause = loop.pausing and not options and liveness.is_live(loop)
    if can_unpause and record.apply(PauseAsked(""))[0].running:
        print(f"Loop {loop.id} had not paused yet, and goes on where it runs.")
        return 0
    begin = partial(headless.resume, record, options)
    return (
        driving.detach(begin, "json" in options) if "detach" in options else driving.drive(begin())
    )


def _resume_backlog(loop: Loop, options: dict[str, object], named: bool) -> int:
    """Resumes a task's whole run, since only the run can commit the task or roll it back."""
    from ralph_loop.backlog import results
    from ralph_loop.backlog.start import open_tasks
    from ralph_loop.cli import tasks
    from ralph_loop.store.journal import Journal

    entries = (journal := Journal(loop.project)).entries
    result = results.load(journal, loop.backlog.run, [])
    left = (records.of_id(loop.project, each.loop).load() for each in entries.attempts if each.loop)
    others_wait = not named and any(each.status is not Status.CANCELLED for each in left)
    run_ended = result and result.status in (Status.DONE, Status.CANCELLED)
    over = loop.status is Status.CANCELLED or run_ended
    if (over and not others_wait and not loop.resumable) or loop.backlog.run != entries.run:
        raise Refusal(f"The run of loop {loop.id} is over. Start another with: ralph-loop tasks")
    stored = json.loads(entries.options)
    earlier = {name: stored[name] for name in stored if name not in ("json", "detach")}
    for pair in EXCLUSIVE:
        if options.keys() & pair:
            earlier = {name: earlier[name] for name in earlier if name not in pair}
    task_file = open_tasks(entries.last_file, loop.project, entries.run_options.labels)
    return tasks.work(loop.project, task_file, entries.run_options, earlier | options)

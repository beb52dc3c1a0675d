import json
import os
import sys
from argparse import ArgumentParser, Namespace
from functools import partial

from ralph_loop.backlog import start
from ralph_loop.backlog.results import Result, Row
from ralph_loop.backlog.run import Run
from ralph_loop.backlog.task_file import GITHUB, USUAL_PLACES, TaskFile
from ralph_loop.cli import driving
from ralph_loop.config import layers
from ralph_loop.config.options import Scope, names_in
from ralph_loop.core.backlog import RunOptions
from ralph_loop.core.errors import Refusal
from ralph_loop.core.state import Status
from ralph_loop.core.text import columns, duration, headline, printable
from ralph_loop.git import project as projects
from ralph_loop.runtime import costs, endings, notices
from ralph_loop.runtime.launch import ResolvedConfig
from ralph_loop.store.journal import Journal
from ralph_loop.system import awake, streams
from ralph_loop.ui.screen import Screen


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [FILE | github] [options]"
    add = parser.add_argument
    add("file", nargs="?", metavar="FILE", help="Markdown, JSON, JSON Lines or YAML; or github")
    add("--list", action="store_true", help="show the tasks and run nothing")
    driving.add_options(parser, layers.BACKLOG)


def run(arguments: Namespace) -> int:
    project = (projects.find if arguments.list else projects.find_for_loop)(os.getcwd())
    subfolder = projects.subfolder(project, os.getcwd())
    name, typed = arguments.file, driving.typed_options(arguments)
    of_run = {option: typed.pop(option) for option in names_in(Scope.BACKLOG) if option in typed}
    read_options = partial(
        layers.for_run, project, subfolder, of_run, name == GITHUB, runs=not arguments.list
    )
    options = driving.with_approval(read_options)
    task_file = (
        start.open_tasks(name, project, options.labels)
        if name
        else TaskFile.find(project, subfolder)
    )
    if task_file is None:
        raise Refusal(
            f"No task file was found ({', '.join(USUAL_PLACES[:3])}, ...). Name one, write one "
            "with `ralph-loop init`, or take the open issues with `ralph-loop tasks github`."
        )
    if arguments.list:
        return _list(task_file, Journal(project), bool(arguments.json))
    return work(project, task_file, options, typed)


def work(project: str, task_file: TaskFile, options: RunOptions, typed: dict[str, object]) -> int:
    config = driving.with_approval(lambda: start.resolve_config(project, task_file, options, typed))
    if config.settings.detach:
        from ralph_loop.ui import detached

        job = partial(_work_detached, config, task_file.path, options, typed)
        return detached.show(detached.start(job), config.settings.json)
    with streams.queued():
        return _work(config, task_file, options, typed, driving.open_screen(config.settings.json))


def _work_detached(
    config: ResolvedConfig, path: str, options: RunOptions, typed: dict[str, object], screen: Screen
) -> int:
    task_file = start.open_tasks(path, config.project, options.labels)
    return _work(config, task_file, options, typed, screen)


def _work(
    config: ResolvedConfig,
    task_file: TaskFile,
    options: RunOptions,
    typed: dict[str, object],
    screen: Screen,
) -> int:
    backlog_run = Run(config, task_file, options, typed, screen)
    with awake.kept():
        result = backlog_run.work()
    _show_result(result, config, screen)
    if backlog_run.control.signal and result.status is not Status.DONE:
        return 128 + backlog_run.control.signal
    return driving.EXIT_STATUSES[result.status]


def _show_result(result: Result, config: ResolvedConfig, screen: Screen) -> None:
    event: dict[str, object] = {
        "event": "backlog",
        "id": result.run,
        "project": config.project,
        "status": result.status,
        "reason": f"{result.title}. {result.why}".strip(),
        "tasks": [*map(_entry, result.rows)],
    }
    done, spending = result.status is Status.DONE, result.spending
    in_part = spending.cost_is_partial and spending.usage.cost
    share = " for the calls whose cost is known" if in_part else ""
    lines = [
        _table(result.rows),
        *(f"{row.id}: {row.remark}" for row in result.rows if row.remark),
        result.why,
        f"This run spent {duration(spending.seconds)}, {costs.usage(spending.usage)}{share}.",
        *endings.tell(event, config.settings),
        "" if done else "To go on, run the same command again.",
    ]
    text = "\n" + "\n".join(filter(None, lines))
    screen.show(notices.Notice(result.title, text, "success" if done else "warning"))
    if config.settings.json:
        screen.emit(event)


def _list(task_file: TaskFile, journal: Journal, as_json: bool) -> int:
    tasks = task_file.listed(journal)
    for note in task_file.read_or_earlier(journal).notes:
        print(printable(note), file=sys.stderr)
    if as_json:
        fields = ("id", "title", "status", "criteria", "depends_on")
        print(json.dumps([{field: getattr(task, field) for field in fields} for task in tasks]))
    else:
        rows = [[task.id, task.status, headline(task.title, 80)] for task in tasks]
        print(printable(columns([["ID", "STATUS", "TASK"], *rows])))
    return 0


def _entry(row: Row) -> dict[str, object]:
    return {
        "id": row.id,
        "title": row.title,
        "status": row.status,
        "commit": row.commit or None,
        "pull_request": row.pull or None,
        "iterations": row.spending.turns,
        "cost": row.spending.whole_cost or None,
        "cost_estimated": row.spending.usage.cost_estimated,
        "reason": row.remark,
    }


def _table(rows: tuple[Row, ...]) -> str:
    cells = [
        [
            headline(f"{row.id} {row.title}", 40),
            row.status,
            (f"{row.commit} #{row.pull}".strip() if row.pull else row.commit) or "-",
            str(row.spending.turns or "-"),
            costs.cost(row.spending.usage, short=True) if row.spending.whole_cost else "-",
        ]
        for row in rows
    ]
    return columns([["TASK", "STATUS", "COMMIT", "ITERATIONS", "COST"], *cells])

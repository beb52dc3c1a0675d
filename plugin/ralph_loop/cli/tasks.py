import json
import os
from argparse import ArgumentParser, Namespace

from ralph_loop.backlog import start
from ralph_loop.backlog.results import Row
from ralph_loop.backlog.run import Run
from ralph_loop.backlog.task_file import GITHUB, USUAL_PLACES, TaskFile
from ralph_loop.cli import driving
from ralph_loop.core.backlog import RunOptions, stages_for
from ralph_loop.core.errors import Refusal
from ralph_loop.core.state import Status
from ralph_loop.core.text import columns, duration, headline, printable
from ralph_loop.git import project as projects
from ralph_loop.runtime import endings, notices
from ralph_loop.store.journal import Journal

MAX_PARALLEL = 64


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [FILE | github] [options]"
    add = parser.add_argument
    add("file", nargs="?", metavar="FILE", help="a prd.json, a Markdown checklist, or github")
    add("--label", action="append", metavar="L", help="with github: the issues with this label")
    add("--list", action="store_true", help="show the tasks and run nothing")
    add("--only", metavar="ID", help="work on this task alone")
    add("--max-turns", metavar="N", help="most turns in the whole run")
    add("--parallel", metavar="N", help="tasks at a time, each in its own git worktree")
    add("--setup", metavar="CMD", help="prepares each new worktree, as `npm ci` would")
    add("--stages", metavar="LIST", default="", help="all, or some of plan,audit,review")
    add("--pr", action="store_true", help="land each task through a reviewed pull request")
    add("--no-merge", action="store_true", help="with --pr: leave the pull requests open")
    driving.add_options(parser)


def run(arguments: Namespace) -> int:
    project = (projects.find if arguments.list else projects.find_for_loop)(os.getcwd())
    shape = _shape(arguments)
    name = arguments.file
    task_file = start.open_tasks(name, project, shape.labels) if name else TaskFile.find(project)
    if task_file is None:
        raise Refusal(
            f"No task file was found ({', '.join(USUAL_PLACES[:3])}, ...). Name one, write one "
            "with `ralph-loop init`, or take the open issues with `ralph-loop tasks github`."
        )
    if arguments.list:
        return _list(task_file, Journal(project), bool(arguments.json))
    return work(project, task_file, shape, driving.typed_options(arguments))


def work(project: str, task_file: TaskFile, shape: RunOptions, typed: dict[str, object]) -> int:
    terms = driving.with_approval(lambda: start.terms_for(project, task_file, shape, typed))
    whole = Run(terms, task_file, shape, typed)
    result = whole.work()
    event: dict[str, object] = {
        "event": "backlog",
        "id": result.run,
        "project": project,
        "status": result.status,
    }
    event |= {
        "reason": f"{result.title}. {result.why}".strip(),
        "tasks": [*map(_entry, result.rows)],
    }
    spent = f"{duration(result.spending.seconds)}, {notices.usage(result.spending.usage)}"
    lines = [
        _table(result.rows),
        *(f"{row.id}: {row.remark}" for row in result.rows if row.remark),
        result.why,
        f"This run spent {spent}.",
        *endings.tell(event, terms.settings),
        "To go on, run the same command again." * (result.status is not Status.DONE),
    ]
    tone = "success" if result.status is Status.DONE else "warning"
    whole.screen.show(notices.Notice(result.title, "\n" + "\n".join(filter(None, lines)), tone))
    if terms.settings.json:
        whole.screen.emit(event)
    if whole.control.signal and result.status is not Status.DONE:
        return 128 + whole.control.signal
    return driving.EXIT_STATUSES[result.status]


def _shape(arguments: Namespace) -> RunOptions:
    if arguments.no_merge and not arguments.pr:
        raise Refusal("--no-merge leaves pull requests open, and there are none without --pr.")
    if arguments.label and arguments.file != GITHUB:
        raise Refusal("--label picks issues. Write: ralph-loop tasks github --label L")
    parallel = _number("--parallel", arguments.parallel)
    if arguments.parallel and not 0 < parallel <= MAX_PARALLEL:
        raise Refusal(f"--parallel takes a number from 1 to {MAX_PARALLEL}, not {parallel}.")
    return RunOptions(
        only=arguments.only,
        max_turns=_number("--max-turns", arguments.max_turns),
        parallel=parallel or int(bool(arguments.pr or arguments.setup)),
        setup=arguments.setup or "",
        stages=stages_for(arguments.stages, arguments.pr, merge=not arguments.no_merge),
        labels=tuple(arguments.label or ()),
    )


def _number(option: str, typed: str | None) -> int:
    if typed is not None and not (typed.isdecimal() and len(typed) < 10):
        raise Refusal(f"{option} takes a whole number, not {headline(typed)}.")
    return int(typed or 0)


def _list(task_file: TaskFile, journal: Journal, as_json: bool) -> int:
    tasks = task_file.listed(journal)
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
        "cost": row.spending.usage.cost or None,
        "reason": row.remark,
    }


def _table(rows: tuple[Row, ...]) -> str:
    cells = [
        [
            headline(f"{row.id} {row.title}", 40),
            row.status,
            f"{row.commit} {f'#{row.pull}' * bool(row.pull)}".strip() or "-",
            str(row.spending.turns or "-"),
            notices.dollars(row.spending.usage.cost) if row.spending.usage.cost else "-",
        ]
        for row in rows
    ]
    return columns([["TASK", "STATUS", "COMMIT", "ITERATIONS", "COST"], *cells])

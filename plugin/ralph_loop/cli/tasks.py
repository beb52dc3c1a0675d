import json
import os
from argparse import ArgumentParser, Namespace

from ralph_loop import notices
from ralph_loop.backlog import run as backlog
from ralph_loop.backlog.journal import Journal
from ralph_loop.backlog.task_file import USUAL_PLACES, TaskFile
from ralph_loop.cli import driving
from ralph_loop.core.errors import Refusal
from ralph_loop.core.state import Status
from ralph_loop.core.text import duration, headline, printable
from ralph_loop.tree import project as projects


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [FILE] [--list] [--only ID] [--max-turns N] [options]"
    parser.add_argument(
        "file", nargs="?", metavar="FILE", help="a prd.json or a Markdown checklist"
    )
    parser.add_argument("--list", action="store_true", help="show the tasks and run nothing")
    parser.add_argument("--only", metavar="ID", help="work on this task alone")
    parser.add_argument("--max-turns", metavar="N", default="0", help="most turns in the whole run")
    driving.add_options(parser)


def run(arguments: Namespace) -> int:
    project = (projects.find if arguments.list else projects.find_for_loop)(os.getcwd())
    task_file = TaskFile(arguments.file) if arguments.file else TaskFile.find(project)
    if task_file is None:
        raise Refusal(
            f"No task file was found ({', '.join(USUAL_PLACES[:3])}, ...). "
            "Name one, or write one with `ralph-loop init`."
        )
    if arguments.list:
        return _list(task_file, Journal(project), bool(arguments.json))
    if not arguments.max_turns.isdecimal():
        raise Refusal(f"--max-turns takes a whole number, not {arguments.max_turns}.")
    typed = driving.typed_options(arguments)
    return work(project, task_file, typed, arguments.only, int(arguments.max_turns))


def work(
    project: str, task_file: TaskFile, typed: dict[str, object], only: str | None, max_turns: int
) -> int:
    terms = driving.with_approval(lambda: backlog.terms_for(project, task_file, typed))
    whole = backlog.Run(terms, task_file, max_turns)
    result = whole.work(typed, only)
    done = sum(row.status == "done" for row in result.rows)
    lines = [
        _table(result.rows),
        *(f"{row.task.id}: {row.remark}" for row in result.rows if row.remark),
    ]
    spent = f"{duration(result.spending.seconds)}, {notices.usage(result.spending.usage)}"
    lines += filter(None, [result.why, f"This run spent {spent}."])
    if result.status is not Status.DONE:
        lines.append("To go on, run `ralph-loop tasks` again.")
    tone = "success" if result.status is Status.DONE else "warning"
    title = f"{done} of {len(result.rows)} tasks done"
    whole.screen.show(notices.Notice(title, "\n" + "\n".join(lines), tone))
    if terms.settings.json:
        tasks = [_entry(row) for row in result.rows]
        whole.screen.emit(
            {"event": "backlog", "status": result.status, "reason": result.why, "tasks": tasks}
        )
    return 128 + result.signal if result.signal else driving.EXIT_STATUSES[result.status]


def _list(task_file: TaskFile, journal: Journal, as_json: bool) -> int:
    tasks = backlog.listed(task_file, journal)
    if as_json:
        fields = ("id", "title", "status", "criteria", "depends_on")
        print(json.dumps([{field: getattr(task, field) for field in fields} for task in tasks]))
    else:
        rows = [[task.id, task.status, headline(task.title, 80)] for task in tasks]
        print(printable(_columns([["ID", "STATUS", "TASK"], *rows])))
    return 0


def _entry(row: backlog.Row) -> dict[str, object]:
    return {
        "id": row.task.id,
        "title": row.task.title,
        "status": row.status,
        "commit": row.commit or None,
        "iterations": row.spending.turns,
        "cost": row.spending.usage.cost or None,
        "reason": row.remark,
    }


def _table(rows: list[backlog.Row]) -> str:
    cells = [
        [
            headline(f"{task.id} {task.title}", 40),
            status,
            commit or "-",
            str(spending.turns or "-"),
            notices.dollars(spending.usage.cost) if spending.usage.cost else "-",
        ]
        for task, status, commit, spending, _ in rows
    ]
    return _columns([["TASK", "STATUS", "COMMIT", "ITERATIONS", "COST"], *cells])


def _columns(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
    return "\n".join("".join(map(str.ljust, row, widths)).rstrip() for row in rows)

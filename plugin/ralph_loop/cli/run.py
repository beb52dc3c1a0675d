import sys
from argparse import ArgumentParser, Namespace

from ralph_loop.cli import driving
from ralph_loop.config.arguments import MAX_TASK_CHARS, checked_task
from ralph_loop.core.errors import Refusal


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [TASK | --prompt-file FILE | < FILE] [options]"
    parser.add_argument("task", nargs="*", metavar="TASK", help="what to do")
    parser.add_argument("--prompt-file", metavar="FILE", help="a file that holds the task")
    driving.add_options(parser)


def run(arguments: Namespace) -> int:
    if arguments.task and arguments.prompt_file:
        raise Refusal("Both a task and --prompt-file are given. Keep one.")
    task = " ".join(arguments.task) if arguments.task else _read(arguments.prompt_file)
    return driving.start(checked_task(task), arguments)


def _read(path: str | None) -> str:
    if path is None and (sys.stdin is None or sys.stdin.isatty()):
        return ""
    name = path or "Standard input"
    try:
        with open(path or sys.stdin.fileno(), encoding="utf-8-sig", closefd=bool(path)) as file:
            text = file.read(MAX_TASK_CHARS + 1)
    except OSError as error:
        raise Refusal(f"{name} cannot be read: {error.strerror}. Check the path.") from None
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise Refusal(f"{name} is not UTF-8 text. Save it as UTF-8.")
    return checked_task(text).strip()

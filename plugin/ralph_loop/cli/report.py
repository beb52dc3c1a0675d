import os
import sys
from argparse import ArgumentParser, Namespace

from ralph_loop.cli import shared
from ralph_loop.core.errors import Refusal
from ralph_loop.core.text import printable
from ralph_loop.ui import report


def configure(parser: ArgumentParser) -> None:
    help = "where to write the page, or - for standard output (among the loop's records)"
    parser.add_argument("-o", "--output", metavar="FILE", help=help)


def run(arguments: Namespace) -> int:
    loops = [] if arguments.id else shared.latest_run()
    record = loops[0][0] if loops else shared.require_loop(arguments.id)
    if loops or len(shared.attempts_at(arguments.id)) > 1:
        loop = record.load()
        page = report.of_run(loop, task=loop.backlog.id if arguments.id else "")
    else:
        page = report.of_loop(record)
    if arguments.output == "-":
        sys.stdout.buffer.write(page)
    else:
        print(printable(write(page, arguments.output or record.path("report.html"))))
    return 0


def write(page: bytes, path: str) -> str:
    try:
        os.makedirs(os.path.dirname(path := os.path.abspath(path)), exist_ok=True)
        with open(path, "wb") as file:
            file.write(page)
    except OSError as error:
        raise Refusal(f"{path} cannot be written: {error.strerror}. Choose another file.") from None
    return path

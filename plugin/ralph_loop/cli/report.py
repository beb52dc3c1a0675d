import os
import sys
from argparse import ArgumentParser, Namespace

from ralph_loop.cli import shared
from ralph_loop.core.errors import Refusal
from ralph_loop.core.text import printable
from ralph_loop.store import records
from ralph_loop.ui import report


def configure(parser: ArgumentParser) -> None:
    help = "where to write the page, or - for standard output (among the loop's records)"
    parser.add_argument("-o", "--output", metavar="FILE", help=help)


def run(arguments: Namespace) -> int:
    journal = shared.choose_run(arguments.id)
    latest = records.list_loops(journal.project)[0][:1] if journal else []
    record = latest[0][0] if latest else shared.require_loop(arguments.id)
    loop = record.load()
    page = report.of_run(loop) if loop.backlog.run and not arguments.id else report.of_loop(record)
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

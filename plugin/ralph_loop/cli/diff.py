import os
import shutil
import sys
from argparse import Namespace

from ralph_loop.cli import shared
from ralph_loop.core.text import printable
from ralph_loop.runtime import endings

_COLOURS = {"+": 32, "-": 31, "@": 36, "d": 1}


def run(arguments: Namespace) -> int:
    record = shared.require_loop(arguments.id)
    with endings.change_of(record, record.load()) as patch:
        if not sys.stdout.isatty():  # `git apply` needs the exact bytes.
            shutil.copyfileobj(patch, sys.stdout.buffer)
            sys.stdout.buffer.flush()
        else:
            for line in patch:
                print(_coloured(printable(line.decode(errors="replace")).removesuffix("\n")))
        if not patch.tell():
            print(f"Loop {record.id} has changed no file.", file=sys.stderr)
    return 0


def _coloured(line: str) -> str:
    colour = "NO_COLOR" not in os.environ and _COLOURS.get(line[:1])
    return f"\x1b[{colour}m{line}\x1b[0m" if colour else line

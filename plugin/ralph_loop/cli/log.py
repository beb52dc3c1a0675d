import sys
import time
from argparse import ArgumentParser, Namespace

from ralph_loop.cli import shared
from ralph_loop.core.text import printable
from ralph_loop.runtime import liveness
from ralph_loop.store.record import Record
from ralph_loop.system.clock import POLL_SECONDS
from ralph_loop.ui import history
from ralph_loop.ui.screen import indented

SHOWN_LINES = 20


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("-f", "--follow", action="store_true", help="stay until the loop stops")
    parser.add_argument("--full", action="store_true", help="leave long texts uncut")


def run(arguments: Namespace) -> int:
    attempts = shared.attempts_at(arguments.id) or [shared.require_loop(arguments.id)]
    for number, record in enumerate(attempts, 1):
        if len(attempts) > 1:
            print(f"Attempt {number} of {len(attempts)}, loop {record.id}")
        _show(record, arguments)
    return 0


def _show(record: Record, arguments: Namespace) -> None:
    reader, iteration = history.Reader(record), 0
    while True:
        loop = record.load_locked()
        for logged in reader.read_new(loop):
            if logged.entries and logged.iteration != iteration:
                iteration = logged.iteration
                day = time.strftime("%Y-%m-%d", time.localtime(logged.time))
                print(f"{'Run' if loop.interval else 'Iteration'} {iteration}, {day}")
            for log_entry in logged.entries:
                sys.stdout.write(_lines(logged.time, log_entry, arguments.full))
        if driver_death := liveness.driver_death(loop):
            print(f"It has stopped. {printable(driver_death.detail)}")
        if driver_death or not (arguments.follow and loop.running):
            return
        time.sleep(2 * POLL_SECONDS)


def _lines(at: float, log_entry: history.LogEntry, full: bool) -> str:
    lines = log_entry.text.split("\n") if log_entry.text else []
    if (cut := len(lines) - SHOWN_LINES) > 1 and not full:
        half = SHOWN_LINES // 2
        lines[half:-half] = [f"[{cut} more lines: add --full]"]
    title = f"  {time.strftime('%H:%M:%S', time.localtime(at))}  {printable(log_entry.title)}\n"
    return title + "".join(f"{indented(line or ' ', ' ' * 12 + '| ').rstrip()}\n" for line in lines)

import sys
import time
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from ralph_loop.cli import shared
from ralph_loop.core.text import columns, printable
from ralph_loop.runtime import costs, liveness, switching
from ralph_loop.store import records
from ralph_loop.store.record import Record
from ralph_loop.system.clock import POLL_SECONDS
from ralph_loop.ui import history, money
from ralph_loop.ui.screen import indented, label

if TYPE_CHECKING:
    from ralph_loop.store.journal import Journal

SHOWN_LINES = 20


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("-f", "--follow", action="store_true", help="stay until the loop stops")
    parser.add_argument("--full", action="store_true", help="leave long texts uncut")


def run(arguments: Namespace) -> int:
    if arguments.follow and (journal := shared.choose_run(arguments.id)):
        return _follow_run(journal, arguments.full)
    attempts = shared.attempts_at(arguments.id) or [shared.require_loop(arguments.id)]
    for number, record in enumerate(attempts, 1):
        if len(attempts) > 1:
            print(f"Attempt {number} of {len(attempts)}, loop {record.id}")
        log = _Log(record, arguments.full)
        while log.show_new() and arguments.follow:
            time.sleep(2 * POLL_SECONDS)
        log.close()
    return 0


def _follow_run(journal: "Journal", full: bool) -> int:
    """Follows each task of the backlog run, until the run stops."""
    from ralph_loop.store.journal import Journal

    logs: dict[str, _Log | None] = {}
    known, shown, live = records.LoopCache(), [""], True
    while live:
        live = (journal := Journal(journal.project)).live
        for record, loop in reversed(records.list_loops(journal.project, known)[0]):
            if not loop.backlog.run or loop.backlog.run != journal.entries.run:
                continue
            log = logs.setdefault(loop.id, _Log(record, full, shown))
            if log and not (log.show_new() and live) and (loop.final or not live):
                log.close()
                logs[loop.id] = None
        time.sleep(2 * POLL_SECONDS * live)
    print(printable(shared.run_ending(journal.project, journal.entries.run)))
    return 0


class _Log:
    def __init__(self, record: Record, full: bool, shown: list[str] | None = None) -> None:
        """Logs that take turns share `shown`, which holds the latest heading."""
        self.record, self.full, self.reader = record, full, history.Reader(record)
        self._names_task, self._shown = bool(shown), shown or [""]
        self._ticket = 0  # Advice was last given at this step.

    def show_new(self) -> bool:
        """Returns whether the loop is still running."""
        self._loop = loop = self.record.load_locked()
        for logged in self.reader.read_new(loop):
            self._show(logged.time, logged.iteration, logged.entries)
        if self._ticket != loop.ticket and (advice := switching.advice(loop)):
            self._ticket = loop.ticket
            print(indented(advice))
        return liveness.is_live(loop)

    def close(self) -> None:
        loop = self._loop
        self._show(time.time(), loop.iteration, self.reader.unfinished(loop)[1])
        if driver_death := liveness.driver_death(loop):
            print(f"It has stopped. {printable(driver_death.detail)}")
        if shares := costs.priced(loop, in_flight_too=True).spent.by_payer:
            table = columns([[*map(str.upper, money.HEADINGS)], *money.rows(shares)])
            text = f"{table}\n{money.footnote(shares)}".strip()
            print(f"{self._label()}Spent in all\n{indented(text)}")

    def _label(self) -> str:
        return label(self._loop) if self._names_task else ""

    def _show(self, at: float, iteration: int, entries: list[history.LogEntry]) -> None:
        heading = f"{self._label()}{'Run' if self._loop.interval else 'Iteration'} {iteration}"
        if entries and heading != self._shown[0]:
            self._shown[0] = heading
            print(f"{heading}, {time.strftime('%Y-%m-%d', time.localtime(at))}")
        for log_entry in entries:
            sys.stdout.write(_lines(at, log_entry, self.full))


def _lines(at: float, log_entry: history.LogEntry, full: bool) -> str:
    lines = log_entry.text.split("\n") if log_entry.text else []
    if (cut := len(lines) - SHOWN_LINES) > 1 and not full:
        half = SHOWN_LINES // 2
        lines[half:-half] = [f"[{cut} more lines: add --full]"]
    title = f"  {time.strftime('%H:%M:%S', time.localtime(at))}  {printable(log_entry.title)}\n"
    return title + "".join(f"{indented(line or ' ', ' ' * 12 + '| ').rstrip()}\n" for line in lines)

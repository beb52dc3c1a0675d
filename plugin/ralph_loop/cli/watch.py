import os
import sys
import time
from argparse import Namespace
from collections import Counter
from contextlib import suppress

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.padding import Padding
from rich.text import Text

from ralph_loop.backlog import results
from ralph_loop.cli import shared
from ralph_loop.core.loop import Loop
from ralph_loop.core.text import headline
from ralph_loop.git import project as projects
from ralph_loop.runtime import liveness, notices, switching
from ralph_loop.store import records
from ralph_loop.store.journal import Journal
from ralph_loop.ui.live import STYLES, line, panel

REFRESH_SECONDS = 0.25
STOPPED_LOOPS = 5

_MARKS = {"done": ("✓", "green"), "running": ("▸", "cyan"), "proposed": ("✓", "cyan")}
_MARKS |= dict.fromkeys(["open", "waiting", "skipped"], ("·", "dim"))


def run(arguments: Namespace) -> int:
    only = shared.require_loop(arguments.id).load() if arguments.id else None
    project = only.project if only else projects.find(os.getcwd())
    console, known = Console(highlight=False), records.LoopCache()

    def view(height: int) -> Group:
        found, unreadable = records.list_loops(project, known)
        loops = [liveness.up_to_date(loop) for _, loop in found if not only or loop.id == only.id]
        errors = [line(why, "red") for why in unreadable.values()]
        return Group(*_view(project, loops, height - len(errors), with_tasks=not only), *errors)

    if not sys.stdout.isatty():
        console.print(view(sys.maxsize))
        return 0
    live = Live(console=console, screen=True, auto_refresh=False)
    with suppress(KeyboardInterrupt), live:  # Ctrl-C is the normal way to leave.
        while True:
            live.update(view(console.height), refresh=True)
            time.sleep(REFRESH_SECONDS)
    return 0


def _view(project: str, loops: list[Loop], height: int, with_tasks: bool) -> list[RenderableType]:
    running = [loop for loop in reversed(loops) if loop.running]
    title = line(os.path.basename(project), "bold").append(f"  {len(running)} running", "not bold")
    if sys.stdout.isatty():
        title.append("  (Ctrl-C leaves)", "dim")
    parts: list[RenderableType] = [title, ""]
    for loop in running:
        parts.append(panel(loop, name=f"{loop.id}  {notices.subject(loop, 30)}"))
        if advice := switching.advice(loop):
            parts.append(Padding.indent(Text(advice, "yellow"), 2))
        if replies := loop.dialogue.replies:
            parts.append(line(f"  | {headline(replies[-1][-200:], 200)}", "dim"))
        parts.append("")
    stopped = [loop for loop in loops if not loop.running and not (with_tasks and loop.backlog.run)]
    rest = [text for loop in stopped[:STOPPED_LOOPS] for text in _stopped(loop)]
    room = height - 2 - 5 * len(running) - len(rest)
    tasks = _tasks(Journal(project), loops, room) if with_tasks else []
    return [*parts, *tasks, *rest] if loops else [*parts, *tasks, "No loop has run here yet."]


def _stopped(loop: Loop) -> list[Text]:
    title = line(f"{loop.id}  {notices.HEADLINES[loop.status]}", STYLES[notices.tone(loop.status)])
    title.append_text(line(f"  {notices.subject(loop)}", "default"))
    return [title, line(f"  {headline(notices.reason(loop), 300)}", "dim")]


def _tasks(journal: Journal, loops: list[Loop], room: int) -> list[Text]:
    if not (result := results.load(journal, journal.entries.run, loops)):
        return []
    # If not all tasks fit, those that are running or have failed come first.
    rank = {"done": 2, "skipped": 2, "open": 1, "waiting": 1}
    by_interest = sorted(result.rows, key=lambda row: rank.get(row.status, 0))
    shown = set(by_interest[: max(3, room - 3)])
    lines = [line(f"{result.title}. {result.why}", "bold")]
    for row in filter(shown.__contains__, result.rows):
        mark, style = _MARKS.get(row.status, ("!", "yellow"))
        task = headline(f"{row.id} {row.title}", 50)
        lines.append(line(f"  {mark} {row.status:<9} {task}  {headline(row.remark, 200)}", style))
    if hidden := Counter(row.status for row in result.rows if row not in shown):
        lines.append(line(f"    and {', '.join(f'{n} {s}' for s, n in hidden.items())}", "dim"))
    return [*lines, line("", "")]

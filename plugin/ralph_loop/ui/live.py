"""The live view of headless loops, on a terminal."""

import threading
import time
from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.padding import Padding
from rich.spinner import Spinner
from rich.text import Text

from ralph_loop.core import machine
from ralph_loop.core.effects import NoticeKind
from ralph_loop.core.loop import Loop
from ralph_loop.core.text import duration, headline, printable
from ralph_loop.runtime import costs, notices, scoreboard, switching
from ralph_loop.system import clock
from ralph_loop.ui.screen import Screen, reply_end

STYLES = {"info": "cyan", "success": "green", "warning": "yellow", "error": "red"}


class LiveScreen(Screen):
    """Redraws a panel for each running loop. Several threads may share it."""

    def __init__(self, as_json: bool) -> None:
        super().__init__(as_json)
        self._console = Console(file=self.stream, highlight=False)
        self._live = Live(
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._lock = threading.RLock()
        self._users = 0
        self._running: dict[str, tuple[Loop, str]] = {}
        self._drawn = 0.0

    def __enter__(self) -> Self:
        with self._lock:
            self._users += 1
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._live.stop()

    def announce(self, kind: NoticeKind, notice: notices.Notice, loop: Loop) -> None:
        with self._lock:
            self._running[loop.id] = loop, ""
            if kind is NoticeKind.ENDED:
                del self._running[loop.id]
            self._draw()
            if kind is not NoticeKind.VERIFYING or self.as_json:  # The panel shows that step.
                super().announce(kind, notice, loop)

    def emit(self, line: dict[str, object]) -> None:
        with self._lock:
            self._live.update("", refresh=True)  # Both streams may be this terminal.
            super().emit(line)

    def show(self, notice: notices.Notice) -> None:
        title = Text(printable(notice.title), f"bold {STYLES[notice.tone]}")
        with self._lock:
            self._console.print(Group(title, Padding.indent(Text(printable(notice.text)), 2)))

    def reply(self, loop: Loop, text: str) -> None:
        if end := reply_end(loop, text):
            with self._lock:
                self._console.print(Text(end, "dim"))

    def refresh(self, loop: Loop, activity: str) -> None:
        with self._lock:
            self._running[loop.id] = loop, activity
            if time.monotonic() - self._drawn > clock.POLL_SECONDS / 2:
                self._draw()

    def _draw(self) -> None:
        self._drawn = time.monotonic()
        panels = [panel(*running) for running in self._running.values()]
        self._live.update(Group("", *panels) if panels else Group(), refresh=True)


def panel(loop: Loop, activity: str = "", name: str = "") -> Group:
    """Shows what a running loop is doing, in two or three lines."""
    name = name or (notices.subject(loop, 40) if loop.backlog.id else "")
    stand_in = loop.fallback.worker and f"with {switching.name(loop.fallback.worker)}"
    parts = [
        printable(name),
        notices.progress(loop),
        scoreboard.brief(loop),
        printable(stand_in or ""),
    ]
    spending = costs.spending(machine.timed(loop, clock.now()))
    title = line("", "").append("  ".join(filter(None, parts)), "bold").append(f"  {spending}")
    spinner = Spinner("dots", title, style="cyan")
    spinner.start_time = 0  # This keeps it turning, though it is made anew each time.
    if loop.waiting:
        activity = f"Going on in {duration(loop.waiting.left(clock.now()))}"
    doing = line(f"  {headline(activity or notices.reason(loop), 200)}", "dim")
    return Group(spinner, *([_stages(loop)] if loop.backlog.stages else []), doing)


def line(text: str, style: str) -> Text:
    return Text(printable(text), style, no_wrap=True, overflow="ellipsis")


def _stages(loop: Loop) -> Text:
    text, mark, style = line("", ""), "✓", "green"
    for stage in loop.backlog.stages:
        if stage is loop.stage:
            text.append(f"  ▸ {stage}", "bold cyan")
            mark, style = "·", "dim"
        else:
            text.append(f"  {mark} {stage}", style)
    return text

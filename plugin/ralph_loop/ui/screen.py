"""What a headless loop prints: plain lines for people and, if asked, JSON Lines for programs."""

import json
import os
import sys
import textwrap
import threading
from collections.abc import Callable
from typing import Self, TextIO

from ralph_loop.core.effects import NoticeKind
from ralph_loop.core.state import Loop, Phase
from ralph_loop.core.text import headline, printable
from ralph_loop.runtime import notices, views

REPLY_CHARS, REPLY_LINES = 1500, 12

_writing = threading.Lock()


class Screen:
    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self.stream = sys.stderr if as_json else sys.stdout

    @staticmethod
    def open(as_json: bool) -> "Screen":
        """The live view on a terminal, else plain lines."""
        screen = Screen(as_json)
        if not screen.stream.isatty() or os.environ.get("TERM") == "dumb":
            return screen
        from ralph_loop.ui.live import LiveScreen

        return LiveScreen(as_json)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def news(self, news: NoticeKind, notice: notices.Notice, loop: Loop) -> None:
        self.show(notice._replace(title=label(loop) + notice.title))
        if not self.as_json:
            return
        if not loop.interval:
            self.emit({"event": news, **views.brief(loop)})
        elif news is NoticeKind.ENDED or (
            news is NoticeKind.WAITING and loop.phase is Phase.BETWEEN_TURNS
        ):
            self.emit(views.run_at_interval(loop))

    def emit(self, line: dict[str, object]) -> None:
        _write(sys.stdout, json.dumps(line))

    def show(self, notice: notices.Notice) -> None:
        _write(self.stream, f"{printable(notice.title)}: {indented(notice.text).lstrip(' ')}")

    def reply(self, loop: Loop, text: str) -> None:
        if end := reply_end(loop, text):
            _write(self.stream, end)

    def refresh(self, loop: Loop, activity: str) -> None:
        """Only the live view shows what goes on between two pieces of news."""


class Relay(Screen):
    """Prints nothing, and gives a function what `--json` would print."""

    def __init__(self, take: Callable[[dict[str, object]], object]) -> None:
        super().__init__(as_json=True)
        self._take = take

    def emit(self, line: dict[str, object]) -> None:
        self._take(json.loads(json.dumps(line)))

    def show(self, notice: notices.Notice) -> None:
        pass

    def reply(self, loop: Loop, text: str) -> None:
        pass


def indented(text: str, prefix: str = "  ") -> str:
    return textwrap.indent(printable(text), prefix, lambda _: True)


def label(loop: Loop) -> str:
    """Tells the lines of one task from those of the tasks beside it."""
    return f"[{printable(headline(loop.task_id, 20))}] " if loop.task_id else ""


def reply_end(loop: Loop, text: str) -> str:
    text = text.strip()
    end = "\n".join(text[-REPLY_CHARS:].split("\n")[-REPLY_LINES:])
    return indented(end if end == text else f"…{end}", f"  {label(loop)}| ")


def _write(stream: TextIO, line: str) -> None:
    try:
        with _writing:
            print(line, file=stream, flush=True)
    except OSError:  # a closed pipe or terminal is no reason to stop work that someone pays for
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())

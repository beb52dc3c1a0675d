"""What a headless loop prints: plain lines for people and, if asked, JSON Lines for programs."""

import json
import os
import sys
import textwrap
from typing import Self, TextIO

from ralph_loop import notices, views
from ralph_loop.core.effects import News
from ralph_loop.core.state import Loop, Phase
from ralph_loop.core.text import printable

REPLY_CHARS, REPLY_LINES = 1500, 12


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
        from ralph_loop.headless.live import LiveScreen

        return LiveScreen(as_json)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def news(self, news: News, notice: notices.Notice, loop: Loop) -> None:
        self.show(notice)
        if not self.as_json:
            return
        if not loop.interval:
            self.emit({"event": news, **views.brief(loop)})
        elif news is News.ENDED or (news is News.WAITING and loop.phase is Phase.BETWEEN_TURNS):
            self.emit(views.run_at_interval(loop))

    def emit(self, line: dict[str, object]) -> None:
        _write(sys.stdout, json.dumps(line))

    def show(self, notice: notices.Notice) -> None:
        _write(self.stream, f"{printable(notice.title)}: {indented(notice.text).lstrip(' ')}")

    def reply(self, text: str) -> None:
        if end := reply_end(text):
            _write(self.stream, end)

    def refresh(self, loop: Loop, activity: str) -> None:
        """Only the live view shows what goes on between two pieces of news."""


def indented(text: str, prefix: str = "  ") -> str:
    return textwrap.indent(printable(text), prefix, lambda _: True)


def reply_end(text: str) -> str:
    text = text.strip()
    end = "\n".join(text[-REPLY_CHARS:].split("\n")[-REPLY_LINES:])
    return indented(end if end == text else f"…{end}", "  | ")


def _write(stream: TextIO, line: str) -> None:
    try:
        print(line, file=stream, flush=True)
    except OSError:  # a closed pipe or terminal is no reason to stop work that someone pays for
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())

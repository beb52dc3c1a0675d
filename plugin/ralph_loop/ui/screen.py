"""What a headless loop prints: plain lines for people and, if asked, JSON Lines for programs."""

import json
import sys
import textwrap
from collections.abc import Callable
from typing import Self, TextIO

from ralph_loop.core.effects import NoticeKind
from ralph_loop.core.loop import Loop
from ralph_loop.core.state import Phase
from ralph_loop.core.text import headline, printable
from ralph_loop.runtime import notices, views

REPLY_CHARS, REPLY_LINES = 1500, 12


class Screen:
    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self.stream = sys.stderr if as_json else sys.stdout

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def announce(self, kind: NoticeKind, notice: notices.Notice, loop: Loop) -> None:
        self.show(notice._replace(title=label(loop) + notice.title))
        if not self.as_json or kind is NoticeKind.BASELINE:
            return
        if not loop.interval:
            self.emit({"event": kind, **views.brief(loop)})
        elif kind is NoticeKind.ENDED or (
            kind is NoticeKind.WAITING and loop.phase is Phase.BETWEEN_TURNS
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
        """Does nothing, since only the live view shows activity between two notices."""


class Relay(Screen):
    """Prints nothing, and gives a function what `--json` would print."""

    def __init__(self, on_event: Callable[[dict[str, object]], object]) -> None:
        super().__init__(as_json=True)
        self.on_event = on_event

    def emit(self, line: dict[str, object]) -> None:
        self.on_event(json.loads(json.dumps(line)))

    def show(self, notice: notices.Notice) -> None:
        pass

    def reply(self, loop: Loop, text: str) -> None:
        pass


def indented(text: str, prefix: str = "  ") -> str:
    return textwrap.indent(printable(text), prefix, lambda _: True)


def label(loop: Loop) -> str:
    """Returns the prefix that tells one task's lines from those of parallel tasks."""
    return f"[{printable(headline(loop.backlog.id, 20))}] " if loop.backlog.id else ""


def reply_end(loop: Loop, text: str) -> str:
    text = text.strip()
    end = "\n".join(text[-REPLY_CHARS:].split("\n")[-REPLY_LINES:])
    return indented(end if end == text else f"…{end}", f"  {label(loop)}| ")


def _write(stream: TextIO, line: str) -> None:
    stream.write(f"{line}\n")
    stream.flush()

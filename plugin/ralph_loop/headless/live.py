"""The live view of a headless loop, on a terminal."""

import time
from contextlib import suppress
from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.padding import Padding
from rich.spinner import Spinner
from rich.text import Text

from ralph_loop import clock, notices
from ralph_loop.core.effects import News
from ralph_loop.core.state import Loop
from ralph_loop.core.text import duration, headline, printable
from ralph_loop.headless.screen import Screen, reply_end

_STYLES = {"info": "cyan", "success": "green", "warning": "yellow", "error": "red"}


class LiveScreen(Screen):
    def __init__(self, as_json: bool) -> None:
        super().__init__(as_json)
        self._console = Console(file=self.stream, highlight=False)
        self._spinner = Spinner("dots", style="cyan")
        self._live = Live(
            console=self._console, auto_refresh=False, transient=True, redirect_stdout=False
        )

    def __enter__(self) -> Self:
        self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._live.stop()

    def news(self, news: News, notice: notices.Notice, loop: Loop) -> None:
        if news is News.ENDED:
            self.__exit__()
        super().news(news, notice, loop)

    def emit(self, line: dict[str, object]) -> None:
        with suppress(OSError):
            self._live.update("", refresh=True)  # both streams may be this terminal
        super().emit(line)

    def show(self, notice: notices.Notice) -> None:
        title = Text(printable(notice.title), f"bold {_STYLES[notice.tone]}")
        self._print(Group(title, Padding.indent(Text(printable(notice.text)), 2)))

    def reply(self, text: str) -> None:
        if end := reply_end(text):
            self._print(Text(end, "dim"))

    def refresh(self, loop: Loop, activity: str) -> None:
        seconds = loop.seconds + clock.now().awake - loop.seconds_as_of
        spending = notices.spending(loop._replace(seconds=seconds))
        self._spinner.update(text=Text.assemble((notices.progress(loop), "bold"), f"  {spending}"))
        if loop.waiting_until:
            activity = f"Going on in {duration(max(0, loop.waiting_until - time.time()))}"
        doing = printable(headline(activity or notices.reason(loop), 200))
        line = Text(f"  {doing}", "dim", no_wrap=True, overflow="ellipsis")
        with suppress(OSError):
            self._live.update(Group("", self._spinner, line), refresh=True)

    def _print(self, what: Group | Text) -> None:
        with suppress(OSError):
            self._console.print(what)

"""Drives a loop in the background, and brings its first words back to the terminal."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ralph_loop.core.effects import NoticeKind
from ralph_loop.core.loop import Loop
from ralph_loop.runtime import headless, launch, notices, views
from ralph_loop.system import awake, background
from ralph_loop.ui.screen import Screen


class Opening(NamedTuple):
    """What was shown until the first loop started, or until the work ended without one."""

    notices: list[notices.Notice]
    events: list[dict[str, object]]
    loop: Loop | None = None
    exit_status: int = 0


class _Handover(Screen):
    def __init__(self, answer: background.Answer) -> None:
        super().__init__(as_json=False)
        self.answer, self.opening = answer, Opening([], [])
        self._started = False

    def announce(self, kind: NoticeKind, notice: notices.Notice, loop: Loop) -> None:
        self.show(notice)
        if kind in (NoticeKind.STARTED, NoticeKind.RESUMED) and not self._started:
            self.emit({"event": kind, **views.brief(loop)})
            self._started = True
            self.answer(self.opening._replace(loop=loop))

    def emit(self, line: dict[str, object]) -> None:
        if not self._started:
            self.opening.events.append(line)

    def show(self, notice: notices.Notice) -> None:
        if not self._started:
            self.opening.notices.append(notice)

    def reply(self, loop: Loop, text: str) -> None:
        pass


def start(work: Callable[[Screen], int]) -> Opening:
    """`work` must be a function that can be pickled. It returns an exit status."""
    opening: Opening = background.start(partial(_work, work))
    return opening


def drive(begin: Callable[[], launch.Launch], screen: Screen) -> int:
    with awake.kept():
        headless.Headless(begin(), screen).drive()
    return 0


def show(opening: Opening, as_json: bool) -> int:
    """Prints the loop's id or its JSON, with all else on stderr. Returns the exit status."""
    screen = Screen(as_json=True)
    for notice in opening.notices:
        screen.show(notice)
    if loop := opening.loop:
        id = "" if loop.backlog.run else f" {loop.id}"
        follow = f"Follow it with ralph-loop watch{id}, or ralph-loop log --follow{id}"
        screen.show(notices.Notice("Detached", f"It goes on if this terminal closes. {follow}"))
    for event in opening.events if as_json else ():
        screen.emit(event)
    if loop and not as_json:
        print(loop.id)
    return opening.exit_status


def _work(work: Callable[[Screen], int], answer: background.Answer) -> None:
    screen = _Handover(answer)
    exit_status = work(screen)
    answer(screen.opening._replace(exit_status=exit_status))

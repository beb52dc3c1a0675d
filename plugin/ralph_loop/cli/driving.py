"""Helpers for the commands that drive a loop."""

import os
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from ralph_loop.config import layers, trust
from ralph_loop.config.options import FLAGS, OPTIONS, Kind, Scope
from ralph_loop.core.errors import Refusal
from ralph_loop.core.state import Status
from ralph_loop.runtime import headless, launch
from ralph_loop.system import awake, streams
from ralph_loop.ui.screen import Screen

Result = TypeVar("Result")

EXIT_STATUSES = {
    Status.DONE: 0,
    Status.FAILED: 1,
    Status.LIMIT: 3,
    Status.NEEDS_PERSON: 4,
    Status.PAUSED: 5,
    Status.CANCELLED: 5,
    Status.RUNNING: 5,  # It stopped here, and was resumed elsewhere.
}


def add_options(parser: ArgumentParser, kind: layers.LoopKind = layers.HEADLESS) -> None:
    for name, option in OPTIONS.items():
        if option.scope is Scope.BACKLOG and kind is not layers.BACKLOG:
            continue
        flags = [flag for flag in FLAGS if FLAGS[flag] == name]
        help = option.help if name in kind.options or option.scope is Scope.BACKLOG else SUPPRESS
        if option.kind is Kind.SWITCH:
            parser.add_argument(*flags, dest=name, action="store_const", const=True, help=help)
        else:
            action = "append" if option.repeats else "store"
            placeholder = option.kind.placeholder
            parser.add_argument(*flags, dest=name, action=action, metavar=placeholder, help=help)


def typed_options(arguments: Namespace) -> dict[str, object]:
    given = vars(arguments)
    return {name: value for name, value in given.items() if name in OPTIONS and value is not None}


def start(task: str, arguments: Namespace, interval: float = 0, remarks: Sequence[str] = ()) -> int:
    options, folder = typed_options(arguments), os.getcwd()
    config = with_approval(lambda: launch.prepare(folder, options, headless.context(), interval))
    config.warnings.extend(remarks)
    begin = partial(headless.begin, config, task, interval)
    return detach(begin, config.settings.json) if config.settings.detach else drive(begin())


def detach(begin: Callable[[], launch.Launch], as_json: bool) -> int:
    from ralph_loop.ui import detached

    return detached.show(detached.start(partial(detached.drive, begin)), as_json)


def with_approval(attempt: Callable[[], Result]) -> Result:
    """At a terminal, asks about the commands for which `attempt` would be refused."""
    try:
        return attempt()
    except trust.Untrusted as untrusted:
        if not (os.isatty(0) and os.isatty(2)) or "RALPH_LOOP_ID" in os.environ:
            raise
        question = f"This project's files would run:\n{trust.show(untrusted.commands)}\nAllow?"
        print(question, "[y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise Refusal("Not approved, so nothing was started.") from None
        trust.approve(untrusted.project, untrusted.commands)
    return attempt()


def open_screen(as_json: bool) -> Screen:
    """Returns the live view on a terminal, and else plain lines."""
    screen = Screen(as_json)
    if not screen.stream.isatty() or os.environ.get("TERM") == "dumb":
        return screen
    from ralph_loop.ui.live import LiveScreen

    return LiveScreen(as_json)


def drive(launched: launch.Launch) -> int:
    """Runs the loop until it ends. Returns the exit status."""
    with streams.queued(), awake.kept():
        driver = headless.Headless(launched, open_screen(launched.step[0].settings.json))
        loop = driver.drive()
    if loop.interval:
        return int(loop.status is Status.FAILED)
    return 128 + driver.signal if driver.signal and not loop.final else EXIT_STATUSES[loop.status]

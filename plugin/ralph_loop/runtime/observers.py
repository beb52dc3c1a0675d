"""Defines observers, which are notified of each ending, and the built-in one for --notify."""

import json
from typing import Protocol

from ralph_loop.core.errors import RalphError
from ralph_loop.core.settings import Settings
from ralph_loop.core.text import headline
from ralph_loop.plugins import hookimpl
from ralph_loop.system import processes
from ralph_loop.verify.output import Output

NOTIFY_SECONDS = 10


class Observer(Protocol):
    name: str

    def ended(self, event: dict[str, object], settings: Settings) -> None:
        """Handles an ending. An exception is shown with the ending, and changes nothing."""


class Notifier:
    name = "--notify"

    def ended(self, event: dict[str, object], settings: Settings) -> None:
        if not settings.notify:
            return
        variables = {f"RALPH_LOOP_{key.upper()}": str(event[key]) for key in ("id", "status")}
        variables["RALPH_LOOP_REASON"] = headline(str(event["reason"]).replace("\0", ""), 1000)
        output = Output()
        result = processes.run(
            settings.notify, str(event["project"]), NOTIFY_SECONDS, variables=variables,
            stdin=f"{json.dumps(event)}\n".encode(), on_stdout=output.add,
        )  # fmt: skip
        if result.problem:
            raise RalphError(f"It {result.problem}. {headline(output.text()[-300:], 300)}".strip())


@hookimpl
def ralph_loop_observers() -> list[Observer]:
    return [Notifier()]

"""Parts that are told of each ending."""

import json
from typing import Protocol

from ralph_loop.core.errors import RalphError
from ralph_loop.core.settings import Settings
from ralph_loop.core.text import headline

NOTIFY_SECONDS = 10


class Observer(Protocol):
    name: str

    def ended(self, event: dict[str, object], settings: Settings) -> None:
        """An exception is shown with the ending, and changes nothing."""


class Notifier:
    name = "--notify"

    def ended(self, event: dict[str, object], settings: Settings) -> None:
        if not settings.notify:
            return
        from ralph_loop.system import processes
        from ralph_loop.system.supervised import Process
        from ralph_loop.verify.output import Output

        variables = {f"RALPH_LOOP_{key.upper()}": str(event[key]) for key in ("id", "status")}
        variables["RALPH_LOOP_REASON"] = headline(str(event["reason"]).replace("\0", ""), 1000)
        output, line = Output(), f"{json.dumps(event)}\n".encode()
        process = Process(
            settings.notify, str(event["project"]), variables, f"{event['id']} notify", line
        )
        if problem := processes.follow(process, output.take, lambda: True, NOTIFY_SECONDS):
            raise RalphError(f"It {problem}. {headline(output.text()[-300:], 300)}".strip())

"""What programs and plugins may rely on."""

import os
import signal
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ralph_loop.agents import Agent, Invocation, Job, JsonReader, PlainReader, Reader
from ralph_loop.backlog.sources import Backlog, TaskSource
from ralph_loop.config.arguments import checked_task
from ralph_loop.core.backlog import Task, TaskStatus
from ralph_loop.core.errors import RalphError, Refusal
from ralph_loop.core.loop import Loop
from ralph_loop.core.settings import Settings
from ralph_loop.core.state import Finding, Status, Usage, Verdict
from ralph_loop.hosts import Diagnosis, Host
from ralph_loop.plugins import hookimpl
from ralph_loop.runtime import costs, headless, launch, notices
from ralph_loop.runtime.observers import Observer
from ralph_loop.system import awake, signals
from ralph_loop.ui import detached
from ralph_loop.ui.screen import Relay
from ralph_loop.verify import Claim, Verifier

__all__ = [
    "Agent", "Backlog", "Claim", "Diagnosis", "Finding", "Host", "Invocation", "Job", "JsonReader",
    "Observer", "PlainReader", "RalphError", "Reader", "Refusal", "Result", "Settings", "Status",
    "Task", "TaskSource", "TaskStatus", "Usage", "Verdict", "Verifier", "hookimpl", "run",
]  # fmt: skip


class Result(NamedTuple):
    id: str
    status: Status
    reason: str
    iterations: int
    seconds: float
    usage: Usage  # Its cost is 0 unless it is known in full.
    reply: str  # This is the end of the last reply.
    findings: tuple[Finding, ...]  # These are on the last claim.

    @property
    def done(self) -> bool:
        return self.status is Status.DONE


def run(
    task: str,
    *,
    folder: str | os.PathLike[str] = ".",
    on_event: Callable[[dict[str, object]], object] = lambda event: None,
    **options: object,
) -> Result:
    """Works on `task` as `ralph-loop run` does, and prints nothing.

    `options` are those of the command, with `_` for `-`. Bad ones raise Refusal. Every ending is
    a Result, but a signal goes on to the caller once the agent has been stopped. With `detach`,
    the Result is that of a loop that has just started.
    """
    if not os.path.isdir(folder):
        raise Refusal(f"{os.fspath(folder)} is not a folder. Give the project's.")
    given = {name: value for name, value in options.items() if value is not None}
    task = checked_task(task)
    config = launch.prepare(os.path.abspath(folder), given, headless.context())
    begin = partial(headless.begin, config, task)
    if (
        config.settings.detach and "detach" in given
    ):  # A config file must not change what we return.
        opening, relay = detached.start(partial(detached.drive, begin)), Relay(on_event)
        for event in opening.events:
            relay.emit(event)
        assert opening.loop
        return _result(opening.loop)
    driver = headless.Headless(begin(), Relay(on_event))
    with signals.restored(), awake.kept():
        loop = driver.drive()
    if driver.signal:
        signal.raise_signal(driver.signal)
    return _result(loop)


def _result(loop: Loop) -> Result:
    reason, reply = notices.reason(loop), "".join(loop.dialogue.replies[-1:])
    spent, findings = costs.priced(loop).spent, loop.verification.findings
    seconds, usage = spent.seconds, spent.total._replace(cost=spent.whole_cost)
    return Result(loop.id, loop.status, reason, loop.iteration, seconds, usage, reply, findings)

"""Runs an agent's program once, and ends it if it hangs. It needs no loop."""

import os
import shutil
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from ralph_loop.agents import Agent, Job, PlainReader, failures
from ralph_loop.core.errors import Aborted, CannotStart
from ralph_loop.core.state import Failure, FailureKind
from ralph_loop.core.text import duration
from ralph_loop.git.project import find as find_project
from ralph_loop.system import processes


class Timeouts(NamedTuple):
    """Time limits in seconds. `total` and `idle` are off at 0."""

    total: float = 0
    idle: float = 0
    after_result: float = 5
    total_option: str = "--turn-timeout"


class AgentCall:
    def __init__(self, agent: Agent, job: Job, timeouts: Timeouts) -> None:
        self.agent, self.job, self.timeouts = agent, job, timeouts
        self.reader = agent.reader(job)
        self.stopped_for = ""  # If we ended the program, this says why.
        self._status: int | None = None
        self._stderr = b""
        self._now = self._last_output = self._last_unfinished = 0.0

    def run(
        self,
        folder: str,
        project: str,
        variables: Mapping[str, str] = {},
        marker: str = "",
        log: Callable[[bytes], None] = lambda chunk: None,
        on_poll: Callable[[], None] = lambda: None,
    ) -> None:
        """Runs the program in `folder` to its end. A relative program is found from `project`."""
        command, stdin, own_variables, own_folder = self.agent.invoke(self.job)
        self.reader.begin(own_folder or folder)

        def on_stdout(chunk: bytes) -> None:
            on_output(chunk)
            self.reader.feed(chunk)

        def on_stderr(chunk: bytes) -> None:
            on_output(chunk)
            self._stderr = (self._stderr + chunk)[-failures.SEARCHED_CHARS :]

        def on_output(chunk: bytes) -> None:
            log(chunk)
            self._last_output = self._now
            if not self.reader.finished:
                self._last_unfinished = self._now

        def should_stop(elapsed: float) -> str:
            self._now = elapsed
            on_poll()
            return self._overdue()

        try:
            result = processes.run(
                [locate(command[0], project) or command[0], *command[1:]],
                own_folder or folder,
                seconds=0,
                variables={**variables, **(own_variables or {})},
                stdin=stdin.encode(errors="replace"),
                more_input=self.reader.more_input,
                marker=marker,
                on_stdout=on_stdout,
                on_stderr=on_stderr,
                should_stop=should_stop,
                confinement=self.job.confinement,
            )
            self._status, self.stopped_for = result.status, result.stopped_for
        except Aborted as aborted:  # What it spent until then is still to be counted.
            self.stopped_for = str(aborted)
        except CannotStart as error:
            raise failures.AgentFailed(Failure(FailureKind.FATAL, str(error))) from None
        self.reader.close(None if self.stopped_for else self._status)
        self.reader.more_to_come = False

    def failure(self) -> Failure | None:
        """Says why the finished call has no reply, or returns None if it has one."""
        if self.reader.finished and self.reader.error is None:
            return None
        # The agent's own report comes first, since stderr also holds errors that it recovered from.
        report = self.reader.error or ""
        stderr = self._stderr.decode(errors="replace").replace(self.job.prompt, "")
        prose = isinstance(self.reader, PlainReader)  # Its output may be about anything.
        failure = failures.classify(stderr if prose else report, time.time())
        if failure.kind is FailureKind.UNKNOWN:
            failure = failures.classify(f"{stderr}\n{report[-2000:]}", time.time())
        unknown, name = failure.kind is FailureKind.UNKNOWN, self.agent.name
        if self.stopped_for and (unknown or not report):
            return Failure(FailureKind.TRANSIENT, self.stopped_for)
        if unknown:
            name += f" exited with status {self._status}" if self._status else " gave no result"
        return failure._replace(detail=f"{name}: {failure.detail}".rstrip(": "))

    def _overdue(self) -> str:
        limits, name, now = self.timeouts, self.agent.name, self._now
        lingering = self.reader.finished and now - self._last_unfinished > limits.after_result
        if self.reader.hopeless or lingering:
            return f"{name} did not exit."
        if 0 < limits.idle < now - self._last_output:
            return f"{name} was silent for {duration(limits.idle)} (--idle-timeout)."
        if 0 < limits.total < now:
            return f"{name} took over {duration(limits.total)} ({limits.total_option})."
        return ""


def locate(program: str, folder: str) -> str | None:
    """Finds a program on PATH. A relative path starts at `folder`, or else at its project."""
    if not os.path.dirname(program):
        return shutil.which(program)
    nearest = shutil.which(os.path.join(folder, program))
    return nearest or shutil.which(os.path.join(find_project(folder), program))

"""Gives an agent's program one turn, and ends it if it hangs. It needs no loop."""

import os
import shutil
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import NamedTuple

from ralph_loop.agents import Agent, Invocation, Job, PlainReader, failures
from ralph_loop.agents.client import Client, Connection, RpcClient
from ralph_loop.agents.keeper import Keeper, Terms
from ralph_loop.core.errors import Aborted, CannotStart
from ralph_loop.core.state import ITERATION, Failure, FailureKind
from ralph_loop.core.text import duration
from ralph_loop.git.project import find as find_project
from ralph_loop.system import cancel, processes
from ralph_loop.system.supervised import Process

READY_SECONDS = 10  # A used process has this long to get ready for a prompt.


LIMIT_SECONDS = 10  # An agent gets this long to get past a usage limit by itself.


class Timeouts(NamedTuple):
    """Time limits in seconds. `total` and `idle` are off at 0."""

    total: float = 0
    idle: float = 0
    after_result: float = 5
    total_option: str = "--turn-timeout"
    has_fallback: bool = False


class AgentCall:
    def __init__(self, agent: Agent, job: Job, timeouts: Timeouts) -> None:
        self.agent, self.job, self.timeouts = agent, job, timeouts
        self.reader = agent.reader(job)
        self.stopped_for = ""  # If we ended the program, this says why.
        self._status: int | None = None
        self._stderr = b""
        self._now = self._last_output = self._last_unfinished = 0.0
        self._log: Callable[[bytes], None] = lambda chunk: None
        self._on_poll: Callable[[], None] = lambda: None
        self._is_reused = False

    def run(
        self,
        folder: str,
        project: str,
        variables: Mapping[str, str] = {},
        marker: str = "",
        log: Callable[[bytes], None] = lambda chunk: None,
        on_poll: Callable[[], None] = lambda: None,
        keeper: Keeper | None = None,
    ) -> None:
        """Runs the turn in `folder` to its end. A relative program is found from `project`.

        With a `keeper`, it may use a process that is waiting, and leave one for the next turn.
        """
        job, reader = self.job, self.reader
        invocation = self.agent.invoke(job)
        folder, self._log, self._on_poll = invocation.folder or folder, log, on_poll

        def start(invocation: Invocation = invocation) -> Process:
            program, *arguments = invocation.command
            command = [locate(program, project) or program, *arguments]
            every = {**variables, **(invocation.variables or {})}
            if job.programs:
                search = (processes.environment() | every).get("PATH", os.defpath)
                every["PATH"] = os.pathsep.join([job.programs, search])
            return processes.start(command, folder, every, marker, confinement=job.confinement)

        try:
            cancel.current().check()
            if isinstance(reader, Client):
                terms = Terms.of(self.agent.name, folder, job._replace(iteration=0))
                self._converse(reader, folder, start, keeper, terms)
            else:
                waiting = keeper and keeper.take(Terms.of(self.agent.name, folder, job), reader)
                reader.begin(folder)
                with waiting or start() as process:
                    process.write(invocation.stdin.encode(errors="replace"))
                    # The end of one sandbox would take the covers off the other.
                    if keeper and invocation.ahead and not job.confined:
                        later = job._replace(iteration=job.iteration + 1)
                        following = self.agent.invoke(later)
                        own = (following.variables or {}) | {ITERATION: str(later.iteration)}
                        terms = Terms.of(self.agent.name, folder, later)
                        keeper.hold(start(following._replace(variables=own)), terms)
                    self._attend(process)
        except Aborted as aborted:  # What it spent until then is still to be counted.
            self.stopped_for = str(aborted)
        except CannotStart as error:
            raise failures.AgentFailed(Failure(FailureKind.FATAL, str(error))) from None
        reader.close(None if self.stopped_for else self._status)
        reader.more_to_come = False

    def _converse(
        self,
        client: Client,
        folder: str,
        start: Callable[[], Process],
        keeper: Keeper | None,
        terms: Terms,
    ) -> None:
        if keeper and (used := keeper.take(terms, client)):
            self._is_reused = True
            self._take_turn(client, folder, used, keeper)
            if client.prompted:
                return
            keeper.let_down()  # Nothing was spent, so a new process takes the same attempt.
            client.connection, self._is_reused = Connection(), False
        process = start()
        if keeper:
            client.before_prompt = lambda: keeper.meet(process, terms)
        self._take_turn(client, folder, process, keeper)

    def _take_turn(
        self, client: Client, folder: str, process: Process, keeper: Keeper | None
    ) -> None:
        with ExitStack() as ending:
            ending.enter_context(process)
            client.begin(folder)
            self._attend(process, lambda: bool(keeper and keeper.keep(client)))
            if process.status is None:
                ending.pop_all()

    def _attend(self, process: Process, keep: Callable[[], bool] = lambda: False) -> None:
        self._now = self._last_output = self._last_unfinished = 0.0
        self._stderr = b""
        result = processes.attend(
            process, 0, self._on_stdout, self._on_stderr, self._should_stop,
            more_input=self.reader.more_input, leave_running=keep,
        )  # fmt: skip
        self._status, self.stopped_for = result.status, result.stopped_for

    def _on_stdout(self, chunk: bytes) -> None:
        self._on_output(chunk)
        self.reader.feed(chunk)

    def _on_stderr(self, chunk: bytes) -> None:
        self._on_output(chunk)
        self._stderr = (self._stderr + chunk)[-failures.SEARCHED_CHARS :]

    def _on_output(self, chunk: bytes) -> None:
        self._log(chunk)
        self._last_output = self._now
        if not self.reader.finished:
            self._last_unfinished = self._now

    def _should_stop(self, elapsed: float) -> str:
        self._now = elapsed
        self._on_poll()
        return self._overdue()

    def failure(self) -> Failure | None:
        """Says why the finished call has no reply, or returns None if it has one."""
        if self.reader.finished and self.reader.error is None:
            return None
        if self.stopped_for and (limit := self._limit_waited_for()):
            return limit._replace(detail=f"{self.agent.name}: {limit.detail}")
        # The agent's own report comes first, since stderr also holds errors that it recovered from.
        report = self.reader.error or ""
        stderr = self._stderr.decode(errors="replace").replace(self.job.prompt, "")
        prose = isinstance(self.reader, PlainReader)  # Its output may be about anything.
        failure = failures.classify(stderr if prose else report, time.time())
        if failure.kind is FailureKind.UNKNOWN:
            wider = failures.classify(f"{stderr}\n{report[-2000:]}", time.time())
            answered = isinstance(self.reader, RpcClient) and self.reader.finished
            failure = failure if answered and wider.kind is FailureKind.UNKNOWN else wider
        unknown, name = failure.kind is FailureKind.UNKNOWN, self.agent.name
        if self.stopped_for and (unknown or not report):
            return Failure(FailureKind.TRANSIENT, self.stopped_for)
        if unknown:
            name += f" exited with status {self._status}" if self._status else " gave no result"
        return failure._replace(detail=f"{name}: {failure.detail}".rstrip(": "))

    def _limit_waited_for(self) -> Failure | None:
        failure = failures.classify(self.reader.retrying, time.time())
        return failure if failure.kind is FailureKind.USAGE_LIMIT else None

    def _sits_out_limit(self) -> bool:
        """Whether it waits in silence for a limit that the loop can handle better."""
        silent = self.reader.retrying and self._now - self._last_output > LIMIT_SECONDS
        limit = self._limit_waited_for() if silent else None
        return bool(limit and (self.timeouts.has_fallback or limit.until > time.time() + 60))

    def _overdue(self) -> str:
        limits, name, now = self.timeouts, self.agent.name, self._now
        lingering = self.reader.finished and now - self._last_unfinished > limits.after_result
        if self.reader.hopeless or lingering or self._sits_out_limit():
            return f"{name} did not exit."
        unready = isinstance(self.reader, Client) and not self.reader.prompted
        if self._is_reused and unready and now > READY_SECONDS:
            return f"{name} did not answer."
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

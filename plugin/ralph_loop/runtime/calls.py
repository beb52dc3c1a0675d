"""One call of an agent's program, with every way in which it can hang."""

import os
import time
from collections.abc import Callable
from typing import NamedTuple

from ralph_loop.agents import Agent, Job, PlainReader, Reader, choice, failures
from ralph_loop.agents.failures import AgentFailed
from ralph_loop.core.errors import RalphError
from ralph_loop.core.events import Moved, Spent
from ralph_loop.core.settings import Strategy
from ralph_loop.core.state import Failure, FailureKind, Loop, Usage
from ralph_loop.core.text import duration
from ralph_loop.runtime import engine
from ralph_loop.store import records
from ralph_loop.store.output import OutputLog
from ralph_loop.system.clock import POLL_SECONDS, Stopwatch
from ralph_loop.system.supervised import OUT, CannotStart, Process

HANG_SECONDS = 5


class Timeout(NamedTuple):
    seconds: float
    option: str


class Attempt:
    def __init__(self, loop: Loop, agent: Agent, job: Job, timeout: Timeout) -> None:
        self.loop, self.agent, self.job, self.timeout = loop, agent, job, timeout
        self.record = records.of_loop(loop)
        self.reader = agent.reader(job)
        self._billed = Usage()
        self._conversation = job.conversation
        self._complaints = b""

    def run(self, wanted: Callable[[], bool]) -> Reader:
        """Returns with the reply, or raises AgentFailed. `wanted` is asked all the while."""
        command, stdin, variables = self.agent.invoke(self.job)
        loop, reader = self.loop, self.reader
        command[0] = choice.locate(command[0], loop.project) or command[0]
        variables = loop.variables | (variables or {})
        try:
            with (
                Process(
                    command, loop.folder, variables, loop.id, stdin.encode(errors="replace")
                ) as process,
                OutputLog(self.record, f"iteration {loop.iteration}: {self.agent.name}") as log,
            ):
                stopped_for = self._follow(process, log, wanted)
        except CannotStart as error:
            raise AgentFailed(Failure(FailureKind.FATAL, str(error))) from None
        reader.close(process.status if stopped_for is None else None)
        reader.more_to_come = False
        if reader.usage is None and reader.finished:
            reader.usage = engine.estimate(loop, self.job.prompt + reader.reply)
        cost_known = not stopped_for or self._price_cut_call()
        self._note_conversation()
        self._bill()
        if reader.finished and reader.error is None:
            return reader
        if not cost_known:
            why = f"{stopped_for} Its cost is not known, so --max-cost could not be kept."
            raise AgentFailed(Failure(FailureKind.FATAL, why))
        failure = self._failure(process.status)
        if stopped_for and (not reader.error or failure.trouble is FailureKind.UNKNOWN):
            failure = Failure(FailureKind.TRANSIENT, stopped_for)
        raise AgentFailed(failure)

    def _price_cut_call(self) -> bool:
        """Some agents name a cost only in their result. Returns whether a limit can be kept."""
        usage, spent = self.reader.usage, self.loop.spent
        if not (self.loop.settings.max_cost and usage and usage.tokens) or usage.cost:
            return True
        if spent.cost and spent.tokens:
            self.reader.usage = usage._replace(cost=usage.tokens * spent.cost / spent.tokens)
        return bool(spent.cost and spent.tokens)

    def _follow(self, process: Process, log: OutputLog, wanted: Callable[[], bool]) -> str | None:
        """Reads to the end. Returns why we ended the program, if we did."""
        watch, stopped_for = Stopwatch(), None
        last_output = last_unfinished = last_poll = 0.0
        while process.status is None:
            stream, chunk = process.read()
            now = watch.read()
            if chunk:
                last_output = now
                log.write(chunk)
                if not self.reader.finished:
                    last_unfinished = now
                if stream == OUT:
                    self.reader.feed(chunk)
                else:
                    self._complaints = (self._complaints + chunk)[-failures.SEARCHED_CHARS :]
            if (
                stopped_for is None
                and process.status is None
                and now - last_poll >= POLL_SECONDS / 2
            ):
                last_poll = now
                self._note_conversation()
                if self.reader.more_to_come:
                    self._bill()
                overdue = self._overdue(now, now - last_output, now - last_unfinished)
                stopped_for = overdue if wanted() else "It is no longer needed."
                if stopped_for is not None:
                    process.stop()
        return stopped_for

    def _overdue(self, running: float, silent: float, lingering: float) -> str | None:
        settings, name = self.loop.settings, self.agent.name
        may_linger = HANG_SECONDS if settings.hang_timeout is None else settings.hang_timeout
        if self.reader.hopeless or (self.reader.finished and lingering > may_linger):
            return f"{name} did not exit."
        if 0 < settings.idle_timeout < silent:
            return f"{name} was silent for {duration(settings.idle_timeout)} (--idle-timeout)."
        if 0 < self.timeout.seconds < running:
            return f"{name} took over {duration(self.timeout.seconds)} ({self.timeout.option})."
        return None

    def _note_conversation(self) -> None:
        """Recorded early, so that it can be resumed even if we are killed."""
        kept = not self.job.read_only and self.loop.settings.strategy is not Strategy.RESET
        if kept and self.reader.conversation not in ("", self._conversation):
            self._conversation = self.reader.conversation
            self.record.apply(Moved(self.loop.ticket, self._conversation))

    def _bill(self) -> None:
        usage = self.reader.usage
        if usage and usage != self._billed:
            due, self._billed = usage.beyond(self._billed), usage
            self.record.apply(Spent(os.urandom(6).hex(), due, self.reader.more_to_come))

    def _failure(self, status: int | None) -> Failure:
        """The agent's own account of the error comes first: stderr also holds what it got over."""
        account, complaints = self.reader.error or "", self._complaints.decode(errors="replace")
        complaints = complaints.replace(self.job.prompt, "")
        prose = isinstance(self.reader, PlainReader)  # which may be about anything
        failure = failures.classify(complaints if prose else account, time.time())
        if failure.trouble is FailureKind.UNKNOWN:
            failure = failures.classify(f"{complaints}\n{account[-2000:]}", time.time())
        what = f"exited with status {status}" if status else "gave no result"
        prefix = (
            f"{self.agent.name} {what}"
            if failure.trouble is FailureKind.UNKNOWN
            else self.agent.name
        )
        return failure._replace(detail=f"{prefix}: {failure.detail}".rstrip(": "))


def job_for(loop: Loop, prompt: str) -> Job:
    scratch = records.of_loop(loop).path("scratch")
    os.makedirs(scratch, exist_ok=True)
    limit = loop.settings.max_cost
    return Job(prompt, scratch, cost_left=limit - loop.spent.cost if limit else None)


def ask_planner(loop: Loop, prompt: str, wanted: Callable[[], bool]) -> str:
    """The reply of the worker's own agent, read-only. A custom one has the oracle stand in."""
    settings = loop.settings
    if settings.agent:
        settings = settings._replace(oracle=None, oracle_command=None, oracle_model=None)
    return ask_oracle(
        loop._replace(settings=settings), prompt, wanted, settings.agent, settings.model
    )


def ask_oracle(
    loop: Loop, prompt: str, wanted: Callable[[], bool], worker: str | None, model: str | None
) -> str:
    """The reply of the oracle that the settings name, else of the agent `worker`, read-only."""
    settings = loop.settings
    agent = choice.oracle(settings, worker)
    if agent is None:
        raise RalphError("There is no oracle to ask. Name one with --oracle AGENT.")
    same_agent = not settings.oracle_command and agent.name == worker
    model = settings.oracle_model or (model if same_agent else None)
    job = job_for(loop, prompt)._replace(model=model, read_only=True)
    timeout = Timeout(settings.oracle_timeout, "--oracle-timeout")
    return Attempt(loop, agent, job, timeout).run(wanted).reply

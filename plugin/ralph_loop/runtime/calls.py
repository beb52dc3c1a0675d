"""Calls an agent for a loop: as its worker, its oracle or its planner."""

import os

from ralph_loop.agents import Agent, Job, Reader, choice, failures
from ralph_loop.agents.call import AgentCall, Timeouts, locate
from ralph_loop.agents.custom import Custom
from ralph_loop.agents.keeper import Keeper
from ralph_loop.core import fallback
from ralph_loop.core.errors import RalphError
from ralph_loop.core.events import Denied, Moved
from ralph_loop.core.loop import Loop
from ralph_loop.core.state import Usage
from ralph_loop.runtime import billing, engine
from ralph_loop.store import records
from ralph_loop.store.output import OutputLog
from ralph_loop.store.start_files import StartFiles
from ralph_loop.system import paths, processes


class RecordedCall:
    """An agent call whose output, spending and conversation go into a loop's record."""

    def __init__(self, loop: Loop, agent: Agent, job: Job) -> None:
        settings = loop.settings
        timeouts = Timeouts(settings.turn_timeout, settings.idle_timeout)
        timeouts = timeouts._replace(has_fallback=fallback.applies(loop))
        if settings.hang_timeout is not None:
            timeouts = timeouts._replace(after_result=settings.hang_timeout)
        if job.read_only:
            limit = settings.oracle_timeout
            timeouts = timeouts._replace(total=limit, total_option="--oracle-timeout")
        self.loop, self.record = loop, records.of_loop(loop)
        self.call = AgentCall(agent, job, timeouts)
        self.reader = self.call.reader
        self._meter, self._conversation = billing.Meter(loop, self.call), job.conversation

    def run(self, keeper: Keeper | None = None) -> Reader:
        """Returns with the reply, or raises AgentFailed."""
        loop, call, reader = self.loop, self.call, self.reader
        # A read-only agent may read only below its folder, and the change may reach further.
        reviews = call.job.read_only and not isinstance(call.agent, Custom)
        folder = loop.root if reviews else paths.below(loop.root, loop.subfolder)
        started_in = paths.below(loop.project, loop.subfolder)
        with OutputLog(self.record, f"iteration {loop.iteration}: {call.agent.name}") as log:
            call.run(folder, started_in, loop.variables, loop.id, log.write, self._on_poll, keeper)
        if not (reader.usage and reader.usage.tokens) and reader.finished and reader.error is None:
            guess = engine.estimate(loop, call.job.prompt + reader.reply)
            reader.usage = guess.plus(reader.usage or Usage())  # It may have told only the cost.
        self._record_conversation()
        if reader.denials and not call.job.read_only:
            self.record.apply(Denied(tuple(reader.denials)))
        self._meter.bill()
        if (failure := call.failure()) is None:
            return reader
        raise failures.AgentFailed(failure)

    def _on_poll(self) -> None:
        self._record_conversation()
        self._meter.poll()

    def _record_conversation(self) -> None:
        """Records it early, so that it can be resumed even if we are killed."""
        if self.call.job.continues and self.reader.conversation not in ("", self._conversation):
            self._conversation = self.reader.conversation
            self.record.apply(Moved(self.loop.ticket, self._conversation))


def job_for(loop: Loop, prompt: str) -> Job:
    scratch = records.of_loop(loop).path("scratch")
    os.makedirs(scratch, exist_ok=True)
    limit = loop.settings.max_cost
    return Job(prompt, scratch, cost_left=limit - loop.spent.total.cost if limit else None)


def ask_planner(loop: Loop, prompt: str) -> str:
    """Asks the worker's own agent, read-only. If it has no such form, the oracle stands in."""
    settings = choice.in_force(loop)
    if not settings.agent or fallback.is_acp(settings.agent):
        return ask_oracle(loop, prompt, loop.settings.agent, loop.settings.model)
    return ask_read_only(loop, choice.worker(settings), prompt, settings.model)


def ask_oracle(loop: Loop, prompt: str, worker: str | None, model: str | None) -> str:
    """Asks the oracle that the settings name, or else the agent `worker`, read-only."""
    settings = loop.settings
    if stand_in := loop.fallback.oracle:
        worker, model = stand_in
        settings = settings._replace(oracle=None, oracle_command=None, oracle_model=None)
    agent = choice.oracle(settings, worker)
    if agent is None:
        raise RalphError("There is no oracle to ask. Name one with --oracle AGENT.")
    same_agent = not settings.oracle_command and agent.name == worker
    model = settings.oracle_model or (model if same_agent else None)
    return ask_read_only(loop, agent, prompt, model)


def ask_read_only(loop: Loop, agent: Agent, prompt: str, model: str | None) -> str:
    start, environment = StartFiles(loop), processes.environment()
    job = job_for(loop, prompt)._replace(model=model, read_only=True, start=start)
    if not isinstance(agent, Custom):
        # With a virtual environment active, the worker can put programs first on PATH.
        start.require_unchanged([f'"{locate(agent.program, loop.project)}"'])
        environment["PATH"] = start.without_its_folders(environment.get("PATH", os.defpath))
    before = processes.users_environment.set(environment)
    try:
        return RecordedCall(loop, agent, job).run().reply
    finally:
        processes.users_environment.reset(before)

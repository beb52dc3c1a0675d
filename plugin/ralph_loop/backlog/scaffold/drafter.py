"""Chooses the read-only agent that drafts a backlog, calls it, and counts what it spends."""

import os
import tempfile
from collections.abc import Iterable

from ralph_loop.agents import Agent, Job, choice, prices
from ralph_loop.agents.call import AgentCall, Timeouts
from ralph_loop.agents.failures import AgentFailed
from ralph_loop.backlog.scaffold import show
from ralph_loop.config import layers, values
from ralph_loop.core import fallback
from ralph_loop.core.errors import RalphError, Refusal
from ralph_loop.core.settings import Settings
from ralph_loop.core.spending import Share, Spending
from ralph_loop.core.state import FailureKind, Usage
from ralph_loop.core.text import duration
from ralph_loop.runtime import costs
from ralph_loop.system import cancel, files, paths
from ralph_loop.system.clock import Stopwatch

ORACLE_OPTIONS = ("oracle", "oracle_command", "oracle_model")
OPTIONS = (
    "agent", "agent_command", "model", *ORACLE_OPTIONS, "fallback", "max_cost", "max_tokens",
    "oracle_timeout", "idle_timeout", "retries", "retry_delay",
)  # fmt: skip

# With this, our own hooks in the agent stay out, and take no word of the idea for a keyword.
_VARIABLES = {"RALPH_LOOP_ID": "init"}


class OverBudget(RalphError):
    exit_status = 3


class _Today:
    """The project's files as they are. No worker has touched them, so they are the start."""

    def __init__(self, root: str, subfolder: str) -> None:
        self.root, self.folders = root, paths.subfolders_down_to(subfolder)

    def read(self, path: str) -> str | None:
        whole = os.path.join(self.root, path)
        return files.read_or_empty(whole) if os.path.isfile(whole) else None

    def require_unchanged(self, commands: Iterable[str]) -> None:
        pass


class Drafter:
    def __init__(
        self, root: str, subfolder: str, typed: dict[str, object], runner: dict[str, object]
    ) -> None:
        """Refuses what cannot work. `runner` has the options from a prd.json that is amended."""
        given = values.checked(typed)
        runner = {} if {"agent", "agent_command"} & typed.keys() else runner
        settings = Settings(**layers.layered(root, subfolder, given, OPTIONS, runner).values)
        if not settings.agent_command:
            settings = settings._replace(agent=settings.agent or next(choice.installed(), None))
        self.settings, self._project = settings, _Today(root, subfolder)
        self._folder = paths.below(root, subfolder)
        self._agents = [self._first(oracle_typed=not typed.keys().isdisjoint(ORACLE_OPTIONS))]
        for name, model in map(fallback.parse, settings.fallback):
            if name != choice.NO_FALLBACK and not fallback.is_acp(name):
                self._agents.append(self._usable(settings._replace(agent=name, model=model)))
        self._spent, self._seconds = Spending(), 0.0

    @property
    def spending(self) -> str:
        """Says what all calls have spent, or is empty if there was none."""
        spent = self._spent.total._replace(cost=self._spent.whole_cost)
        used = costs.usage(spent) if spent.tokens or spent.cost else "with no usage reported"
        return f"{duration(self._seconds)}, {used}" if self._seconds else ""

    def ask(self, prompt: str, doing: str) -> str:
        """Returns the reply. A passing failure is retried, and an outage goes to a fallback."""
        failures = 0
        while True:
            try:
                return self._call(prompt, doing)
            except AgentFailed as error:
                failures += 1
                outage = error.failure.kind in (FailureKind.FATAL, FailureKind.USAGE_LIMIT)
                if len(self._agents) == 1 if outage else failures >= self.settings.retries:
                    raise
                show.say(str(error))
                if outage:
                    del self._agents[0]
                    failures = 0
                else:
                    cancel.sleep(self.settings.retry_delay * 2 ** min(failures - 1, 6))

    def _first(self, oracle_typed: bool) -> tuple[Agent, str | None]:
        """Picks the user's agent, unless an oracle was typed or only an oracle can be read-only."""
        settings = self.settings
        oracle = choice.oracle(settings, settings.agent)
        can_draft = settings.agent and not fallback.is_acp(settings.agent)
        if oracle and (oracle_typed or not can_draft):
            own = not settings.oracle_command and oracle.name == (settings.agent or "").lower()
            model = settings.oracle_model or (settings.model if own else None)
            judging = settings._replace(ultrawork=True, oracle_model=model)
            choice.validate_oracle(judging, self._folder, settings.agent)
            return oracle, model
        if not can_draft:
            named = settings.agent or settings.agent_command
            why = f"{named} has no read-only form" if named else "No agent was found on PATH"
            raise Refusal(
                f"{why}, so nothing can draft the stories. Name an agent that can with "
                "--oracle AGENT, or a program that only reads with --oracle-command CMD."
            )
        return self._usable(settings)

    def _usable(self, settings: Settings) -> tuple[Agent, str | None]:
        alone = settings._replace(
            agent_command=None, fallback=(), strategy=layers.HEADLESS.defaults.strategy
        )
        return choice.worker(choice.validate_worker(alone, self._folder)), settings.model

    def _call(self, prompt: str, doing: str) -> str:
        (agent, model), settings, watch = self._agents[0], self.settings, Stopwatch()
        self._require_budget(self._spent)
        if settings.max_cost and self._spent.uncounted:
            raise OverBudget(f"The cost of {agent.name} is not known. Use --max-tokens instead.")
        left = settings.max_cost - self._spent.total.cost if settings.max_cost else None
        limits = Timeouts(
            settings.oracle_timeout, settings.idle_timeout, total_option="--oracle-timeout"
        )._replace(has_fallback=len(self._agents) > 1)
        name = " ".join(filter(None, [agent.name, model]))
        with (
            tempfile.TemporaryDirectory(dir=files.private_folder("drafts")) as scratch,
            show.progress(f"{doing} with {name}, read-only") as update,
        ):
            job = Job(prompt, scratch, model, read_only=True, cost_left=left, start=self._project)
            call = AgentCall(agent, job, limits)

            def on_poll() -> None:
                spent = self._with(call)
                used = f", {costs.usage(spent.total)}" if spent.total.tokens else ""
                update(duration(self._seconds + watch.read()) + used, call.reader.activity)
                if call.reader.more_to_come:  # A reply that is paid for is not thrown away.
                    self._require_budget(spent)

            try:
                call.run(self._project.root, self._folder, _VARIABLES, on_poll=on_poll)
                failure, reader = call.failure(), call.reader
                if reader.usage is None and not failure:
                    reader.usage = Usage(len(prompt + reader.reply) // 4, estimated=True)
            finally:
                self._spent, self._seconds = self._with(call), self._seconds + watch.read()
        if failure:
            self._require_budget(self._spent)  # The agent may have stopped for that itself.
            if limits.total_option in failure.detail:  # Another try would spend as much again.
                raise RalphError(f"{failure.detail} Raise that, or give it less to plan.")
            raise AgentFailed(failure)
        return reader.reply

    def _with(self, call: AgentCall) -> Spending:
        """Returns what has been spent, with this call so far."""
        if not (usage := call.reader.usage):
            return self._spent
        model = usage.model or call.reader.model or choice.model_of(call.agent, call.job.model)
        spent = self._spent.plus(Share(usage._replace(model=model), agent=call.agent.name))
        return spent.with_rates((prices.rates(model),)) if model and not usage.cost else spent

    def _require_budget(self, spent: Spending) -> None:
        for option, limit, used in [
            ("--max-cost", self.settings.max_cost, spent.total.cost),
            ("--max-tokens", self.settings.max_tokens, spent.total.tokens),
        ]:
            if 0 < limit <= used:
                raise OverBudget(f"Drafting has reached {option}. Raise it, and start again.")

"""Picks the worker and the oracle from a loop's settings, and checks that they can be used."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress

from ralph_loop.agents import Agent, all_agents, prices
from ralph_loop.agents.acp_agent import AcpAgent
from ralph_loop.agents.call import locate
from ralph_loop.agents.custom import Custom, split_model
from ralph_loop.core import fallback, promise
from ralph_loop.core.errors import Refusal
from ralph_loop.core.loop import Loop
from ralph_loop.core.settings import NO_ORACLE, Settings, Strategy

NO_FALLBACK = "none"
_CANNOT_JUDGE = (
    "has no read-only form, so it cannot be its own oracle or another's. "
    "Name one with --oracle AGENT or --oracle-command CMD."
)


def worker(settings: Settings) -> Agent:
    if not settings.agent_command:
        return _named(settings.agent or "")
    # A promise on its last line only suggests that it is done, so --hang-timeout must opt in.
    final_words = (settings.completion_promise, promise.BLOCKED)
    return Custom(settings.agent_command, None if settings.hang_timeout is None else final_words)


def in_force(loop: Loop) -> Settings:
    """Returns the loop's settings, with the fallback as the worker while it is one."""
    settings, stand_in = loop.settings, loop.fallback.worker
    if stand_in is None:
        return settings
    arguments = settings.agent_arg if stand_in.agent == settings.agent else ()
    return settings._replace(
        agent=stand_in.agent, model=stand_in.model, agent_command=None, agent_arg=arguments
    )


def oracle(settings: Settings, default: str | None) -> Agent | None:
    if settings.oracle_command:
        return Custom(settings.oracle_command)
    if fallback.is_acp(settings.oracle):
        raise Refusal(f"An acp: agent {_CANNOT_JUDGE}")
    name = settings.oracle or (None if fallback.is_acp(default) else default)
    return _named(name) if name and name.lower() != NO_ORACLE else None


def validate_worker(settings: Settings, project: str) -> Settings:
    """Checks the worker, and returns `settings` with the agent's name filled in."""
    if settings.agent_command and settings.strategy is not Strategy.RESET:
        raise Refusal(
            f"--strategy {settings.strategy} needs a conversation to resume, and an "
            "--agent-command has none. Use --strategy reset."
        )
    if not settings.agent_command:
        settings = settings._replace(agent=_named(settings.agent or _first_found()).name)
    agent = worker(settings)
    if isinstance(agent, Custom) and settings.model:
        split_model(agent.words)
    _validate(agent, settings.model, settings, project)
    return _validate_fallbacks(settings, project)


def _validate_fallbacks(settings: Settings, project: str) -> Settings:
    if [each.lower() for each in settings.fallback] == [NO_FALLBACK]:
        return settings._replace(fallback=())
    for text in settings.fallback:
        name, model = fallback.parse(text)
        try:
            if not name or (model or "").startswith("-"):
                raise Refusal("Write it as AGENT or AGENT:MODEL.")
            _validate(_named(name), model, settings, project)
        except Refusal as refusal:
            raise Refusal(f"--fallback {text}: {refusal}") from None
    return settings


def validate_oracle(settings: Settings, project: str, default: str | None) -> bool:
    """Returns whether there is an oracle to ask. Ultrawork is refused without one."""
    agent = oracle(settings, default)
    if agent and settings.may_ask_oracle:
        _validate(agent, settings.oracle_model, settings, project)
    elif settings.ultrawork and settings.oracle:
        raise Refusal("This needs an oracle's approval, and --oracle is none. Name an agent there.")
    elif settings.ultrawork:
        raise Refusal(f"An {'acp: agent' if settings.agent else '--agent-command'} {_CANNOT_JUDGE}")
    return agent is not None


def model_of(agent: Agent, chosen: str | None) -> str:
    """Returns the agent's model, as far as that is known before it starts."""
    if isinstance(agent, Custom) and not chosen:
        with suppress(Refusal):  # Its last word is `-m`, which may mean anything.
            chosen = split_model(agent.words)[1]
    return chosen or ""


def _validate(agent: Agent, model: str | None, settings: Settings, project: str) -> None:
    if not locate(agent.program, project):
        where = f"a program, seen from {project}" if os.path.dirname(agent.program) else "on PATH"
        raise Refusal(f"{agent.program} is not {where}. Install it, or choose another agent.")
    if not settings.max_cost or agent.reports_cost:
        return
    if model := model_of(agent, model):
        prices.require(model)
    elif isinstance(agent, Custom):  # Any other agent names its model as it works.
        raise Refusal(
            f"{agent.name} reports no cost and no model, so --max-cost could not be kept. "
            "Name its model, or use --max-tokens or --max-time."
        )


def _named(name: str) -> Agent:
    if fallback.is_acp(name):
        return AcpAgent(name[len(fallback.ACP) :])
    agents = all_agents()
    if name.lower() not in agents:
        raise Refusal(f"{name} is not a known agent. Choose from: {', '.join(agents)}, acp:COMMAND")
    return agents[name.lower()]


def installed() -> Iterator[str]:
    return (agent.name for agent in all_agents().values() if shutil.which(agent.program))


def _first_found() -> str:
    for name in installed():
        return name
    raise Refusal(
        f"No agent was found on PATH ({', '.join(all_agents())}). "
        "Install one, or give any program with --agent-command CMD."
    )

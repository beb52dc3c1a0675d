"""Decides who stands in for an agent that is at its usage limit or cannot log in."""

from ralph_loop.core.loop import Loop
from ralph_loop.core.state import (
    HEADLESS,
    Choice,
    Failure,
    Fallback,
    Now,
    Outage,
    Phase,
    Stage,
    Usage,
)

ACP = "acp:"


def is_acp(agent: str | None) -> bool:
    """Such an agent has no read-only form, so it neither judges nor plans."""
    return (agent or "").strip().lower().startswith(ACP)


def parse(text: str) -> Choice:
    """Reads AGENT[:MODEL]. All that follows `acp:` is a command."""
    if is_acp(text):
        return Choice(text.strip())
    agent, _, model = text.partition(":")
    return Choice(agent.strip().lower(), model.strip() or None)


def applies(loop: Loop) -> bool:
    return bool(loop.settings.fallback) and loop.owner.host == HEADLESS


def first_choice(loop: Loop, oracle: bool) -> Choice:
    settings = loop.settings
    worker = Choice(settings.agent_command or settings.agent or "", settings.model)
    if not oracle:
        return worker
    agent = settings.oracle_command or (settings.oracle or "").lower() or worker.agent
    return Choice(agent, settings.oracle_model or (worker.model if agent == worker.agent else None))


def in_use(loop: Loop, oracle: bool) -> Choice:
    return (loop.fallback.oracle if oracle else loop.fallback.worker) or first_choice(loop, oracle)


def asks_oracle(loop: Loop) -> bool:
    """Whether this step's call goes to the oracle, which also plans for an --agent-command."""
    worker = loop.fallback.worker.agent if loop.fallback.worker else loop.settings.agent
    own_planner = worker and not is_acp(worker)
    return loop.phase is Phase.VERIFYING or (loop.stage is Stage.PLAN and not own_planner)


def stands_in(loop: Loop) -> bool:
    return bool(loop.fallback.oracle if asks_oracle(loop) else loop.fallback.worker)


def with_outage(loop: Loop, failure: Failure, until: Now | None) -> Loop:
    """Notes that the agent of this step cannot be used until then, or else for good."""
    choice = in_use(loop, asks_oracle(loop))
    others = (each for each in loop.fallback.outages if each.choice != choice)
    outages = (*others, Outage(choice, failure, until))
    return loop._replace(fallback=loop.fallback._replace(outages=outages))


def as_of(loop: Loop, now: Now) -> Loop:
    """Drops the outages that are over."""
    if not loop.fallback.outages:
        return loop
    outages = tuple(each for each in loop.fallback.outages if each.left(now) > 0.001)
    return loop._replace(fallback=loop.fallback._replace(outages=outages))


def blocking(loop: Loop) -> list[Outage]:
    """Lists the outages of all who could take this step. It is empty if one of them can."""
    outages = {each.choice: each for each in loop.fallback.outages}
    choices = _choices(loop, asks_oracle(loop))
    return [outages[each] for each in choices] if outages.keys() >= set(choices) else []


def chosen(loop: Loop) -> Loop:
    """Gives each role to the first who can take it. If none can, it stays where it is."""
    if not (applies(loop) and loop.running):
        return loop
    out = {each.choice for each in loop.fallback.outages}

    def stand_in(oracle: bool) -> Choice | None:
        choices = _choices(loop, oracle)
        choice = next((each for each in choices if each not in out), in_use(loop, oracle))
        return None if choice == choices[0] else choice

    loop = _with_worker(loop, stand_in(oracle=False))
    asks = loop.has_oracle and loop.settings.may_ask_oracle
    oracle = stand_in(oracle=True) if asks or loop.backlog.stages else None
    return loop._replace(fallback=loop.fallback._replace(oracle=oracle))


def forgotten(loop: Loop) -> Loop:
    """Goes back to the first choices, since the user may have fixed what was wrong with them."""
    loop = _with_worker(loop, None) if loop.owner.host == HEADLESS else loop
    return loop._replace(fallback=Fallback())


def _choices(loop: Loop, oracle: bool) -> list[Choice]:
    others = (parse(each) for each in loop.settings.fallback if not (oracle and is_acp(each)))
    return list(dict.fromkeys([first_choice(loop, oracle), *others]))


def _with_worker(loop: Loop, worker: Choice | None) -> Loop:
    """Another worker starts a conversation of its own, and so gets the handoff."""
    if worker == loop.fallback.worker:
        return loop
    return loop._replace(
        fallback=loop.fallback._replace(worker=worker),
        owner=loop.owner._replace(conversation=""),
        spent=loop.spent._replace(in_conversation=Usage()),
    )

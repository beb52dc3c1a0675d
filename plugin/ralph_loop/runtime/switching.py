"""Words for a change of agent, and for a wait that one would spare."""

import time

from ralph_loop.core import fallback
from ralph_loop.core.loop import Loop
from ralph_loop.core.state import Choice, Ending, Outage
from ralph_loop.core.text import headline, listing
from ralph_loop.system import clock

LONG_WAIT = 10 * 60


def name(choice: Choice) -> str:
    return headline(choice.agent) + (f":{choice.model}" if choice.model else "")


def describe(loop: Loop, with_reasons: bool = True) -> str:
    """Says who stands in for whom."""
    worker, oracle = (
        used and f"{name(used)}, in place of {name(fallback.first_choice(loop, role))}."
        for role, used in [(False, loop.fallback.worker), (True, loop.fallback.oracle)]
    )
    lines = [
        worker and f"The worker is {worker}",
        oracle and ("So is the oracle." if oracle == worker else f"The oracle is {oracle}"),
    ]
    roles = " ".join(filter(None, lines))
    return "\n".join(filter(None, [roles, outages(loop) if with_reasons else ""]))


def outages(loop: Loop) -> str:
    return "\n".join(map(_outage, loop.fallback.outages))


def switched(loop: Loop) -> str:
    if loop.fallback.worker or loop.fallback.oracle:
        return describe(loop)
    worker = name(fallback.first_choice(loop, oracle=False))
    return f"The limit has reset, and no fallback is in use. The worker is {worker}."


def advice(loop: Loop) -> str:
    """Names the other agents that are installed, if a usage limit holds the loop up for long."""
    limited = loop.waiting and loop.waiting_for == "usage_limit"
    waits = limited and loop.waiting and loop.waiting.left(clock.now()) > LONG_WAIT
    would_wait = loop.ending is Ending.MAX_TIME and loop.ending_detail and not loop.interval
    if not (waits or would_wait):
        return ""
    from ralph_loop.agents import choice

    limited_agent = fallback.first_choice(loop, fallback.asks_oracle(loop)).agent
    used = {limited_agent or loop.owner.host, *(x.choice.agent for x in loop.fallback.outages)}
    others = [agent for agent in choice.installed() if agent not in used]
    id = "" if loop.backlog.run else f" {loop.id}"
    resume = f"ralph-loop resume{id} --fallback {others[0] if others else 'AGENT[:MODEL]'}"
    commands = f"ralph-loop pause{id}, then {resume}" if loop.running else resume
    found = f"Also installed: {listing(others)}." if others else "No other agent is installed."
    return f"{found} To go on now with another agent or model: {commands}"


def _outage(outage: Outage) -> str:
    who = name(outage.choice)
    why = headline(outage.failure.detail.removeprefix(f"{outage.choice.agent}: "), 300)
    if outage.until is None:
        return f"{who} is left out. {why}"
    when = time.strftime("%a %H:%M", time.localtime(outage.until.wall))
    return f"{who} is left out until {when}. {why}"

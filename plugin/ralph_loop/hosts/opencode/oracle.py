"""Asks the oracle, in a child session that can only read."""

from fnmatch import fnmatchcase

from ralph_loop.agents.failures import AgentFailed
from ralph_loop.agents.opencode import ORACLE_AGENT, ORACLE_TOOLS
from ralph_loop.core.errors import RalphError
from ralph_loop.core.loop import Loop
from ralph_loop.core.text import duration
from ralph_loop.hosts.opencode.link import Json
from ralph_loop.hosts.opencode.turns import Errored, Replied, Stopped, Turns
from ralph_loop.system import cancel, clock


def ask(turns: Turns, loop: Loop, text: str) -> str:
    client, worker, settings = turns.client, loop.owner.details, loop.settings
    sender = worker | {"agent": ORACLE_AGENT}
    if settings.oracle_model:
        sender |= {"model": settings.oracle_model, "variant": ""}
    inherited = client.session(loop.owner.conversation).get("permission", [])
    rules = _read_only([*client.permissions(worker["agent"]), *inherited])
    token = cancel.current()
    token.check()
    title = f"Oracle for iteration {loop.iteration}"
    session = client.create(parentID=loop.owner.conversation, title=title, permission=rules)
    turns.begin(session, sender, text)
    watch = clock.Stopwatch()
    while not 0 < settings.oracle_timeout < watch.read() and not token.cancelled:
        with turns.idle_signal:
            turns.idle_signal.wait(0.2)
        match turns.outcome(session, after=""):
            case Replied(text=reply):
                return reply
            case Errored(failure=failure):
                raise AgentFailed(failure)
            case Stopped(why):
                raise RalphError(why)
    turns.abort(session)
    limit = duration(settings.oracle_timeout)
    raise RalphError(f"It did not answer within {limit} (--oracle-timeout).")


def _read_only(worker_rules: list[Json]) -> list[Json]:
    """Allows reading and searching alone, and only where the worker may do so without asking."""
    rules = [{"permission": "*", "pattern": "*", "action": "deny"}]
    for tool in ORACLE_TOOLS:
        for rule in worker_rules:
            if fnmatchcase(tool, rule["permission"]):
                action = "allow" if rule["action"] == "allow" else "deny"
                rules.append({"permission": tool, "pattern": rule["pattern"], "action": action})
    return rules

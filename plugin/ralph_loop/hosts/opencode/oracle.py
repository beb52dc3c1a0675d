"""The oracle's conversation: a child session that can only read."""

import time
from collections.abc import Callable
from fnmatch import fnmatchcase

from ralph_loop import prompts
from ralph_loop.core.errors import RalphError
from ralph_loop.core.state import Loop
from ralph_loop.hosts.opencode.link import Json
from ralph_loop.hosts.opencode.turns import Replied, Stopped, Turns

AGENT = "ralph-oracle"
TOOLS = ("read", "grep", "glob")


def agent_definition() -> Json:
    return {
        "description": "Judges a loop's claim to be done",
        "mode": "primary",  # a subagent would be offered to the worker, even a hidden one
        "hidden": True,
        "prompt": prompts.render("oracle_role"),
        "permission": {"*": "deny"} | dict.fromkeys(TOOLS, "allow"),
    }


def ask(turns: Turns, loop: Loop, text: str, wanted: Callable[[], bool]) -> str:
    client, worker, settings = turns.client, loop.owner.details, loop.settings
    speaker = worker | {"agent": AGENT}
    if settings.oracle_model:
        speaker |= {"model": settings.oracle_model, "variant": ""}
    inherited = client.session(loop.owner.conversation).get("permission", [])
    rules = _read_only([*client.permissions(worker["agent"]), *inherited])
    if not wanted():
        raise RalphError("It is no longer needed.")
    title = f"Oracle for iteration {loop.iteration}"
    session = client.create(parentID=loop.owner.conversation, title=title, permission=rules)
    turns.begin(session, speaker, text)
    deadline = time.monotonic() + (settings.oracle_timeout or float("inf"))
    while time.monotonic() < deadline and wanted():
        with turns.something_ended:
            turns.something_ended.wait(0.2)
        match turns.outcome(session, after=""):
            case Replied(text=reply):
                return reply
            case Stopped(why):
                raise RalphError(why)
    turns.abort(session)
    raise RalphError(f"It did not answer within {settings.oracle_timeout:g} s (--oracle-timeout).")


def _read_only(worker_rules: list[Json]) -> list[Json]:
    """Reading and searching alone, and only where the worker may do so without asking."""
    rules = [{"permission": "*", "pattern": "*", "action": "deny"}]
    for tool in TOOLS:
        for rule in worker_rules:
            if fnmatchcase(tool, rule["permission"]):
                action = "allow" if rule["action"] == "allow" else "deny"
                rules.append({"permission": tool, "pattern": rule["pattern"], "action": action})
    return rules

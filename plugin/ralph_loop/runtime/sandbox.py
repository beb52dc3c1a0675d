"""Settles --sandbox when a loop starts or resumes, and says what is confined."""

from ralph_loop.agents import permissions
from ralph_loop.agents.permissions import Reach
from ralph_loop.core.errors import Refusal
from ralph_loop.core.loop import Loop
from ralph_loop.core.settings import Sandbox, Settings
from ralph_loop.core.state import HEADLESS
from ralph_loop.system.sandbox import support

_AGENT = {
    Reach.OWN_SANDBOX: "the agent runs commands in its own sandbox",
    Reach.CHECKS: "the agent is not confined, and may only edit and run the named checks",
    Reach.ITS_OWN_RULES: "the agent is not confined",
    Reach.EVERYTHING: "the agent may do anything. --sandbox full would confine it",
}


def settle(settings: Settings, typed: dict[str, object], in_host: bool) -> Settings:
    mode, was_confined = settings.sandbox_mode, settings.bubblewrap
    if mode is Sandbox.OFF:
        return settings._replace(bubblewrap=None)
    if mode is Sandbox.FULL and in_host and "sandbox" in typed:
        raise Refusal(
            "--sandbox full confines an agent that we start, and this one is running already. "
            "Leave it out, or use `ralph-loop run`."
        )
    bubblewrap, problem, fix = support.find()
    if not bubblewrap and was_confined:
        raise Refusal(
            f"This loop ran confined, but now {problem}. {fix}\nOr resume with --sandbox off."
        )
    if not bubblewrap and mode is Sandbox.FULL and not in_host:
        raise Refusal(f"--sandbox full cannot be kept, because {problem}. {fix}")
    return settings._replace(bubblewrap=bubblewrap)


def describe(loop: Loop) -> str:
    """Says in one line what is confined and what is not."""
    settings, reach = loop.settings, permissions.reach(loop.settings, loop.root)
    off, headless = settings.sandbox_mode is Sandbox.OFF, loop.owner.host == HEADLESS
    if headless and reach is Reach.CONFINED:
        return "the agent and the checks are confined."
    agent = _AGENT[reach] if headless else "the agent has its host's permissions"
    if settings.bubblewrap:
        return f"checks are confined; {agent}."
    if off:
        return f"off. Checks have your rights; {agent}."
    return f"unavailable (see `ralph-loop doctor`). Checks have your rights; {agent}."

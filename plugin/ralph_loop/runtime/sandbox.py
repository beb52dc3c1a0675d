"""Settles --sandbox when a loop starts or resumes, and says what is confined."""

from ralph_loop.agents import choice, codex_permissions, permissions
from ralph_loop.agents.permissions import Reach
from ralph_loop.core import fallback
from ralph_loop.core.errors import Refusal
from ralph_loop.core.loop import Loop
from ralph_loop.core.settings import Sandbox, Settings
from ralph_loop.core.state import HEADLESS, Choice, Fallback
from ralph_loop.system.sandbox import support

_AGENT = {
    Reach.OWN_SANDBOX: "runs commands in its own sandbox",
    Reach.CONFINED_CHECKS: "may only edit, and run the named checks confined",
    Reach.CHECKS: "is not confined, and may only edit and run the named checks",
    Reach.ITS_OWN_RULES: "is not confined",
    Reach.EVERYTHING: "may do anything. --sandbox full would confine it",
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


def _agents(loop: Loop) -> str:
    """Also names each fallback that would have other rights than the first agent."""

    def rights(stand_in: Choice | None) -> str:
        settings = choice.in_force(loop._replace(fallback=Fallback(worker=stand_in)))
        reach = permissions.reach(settings, loop.root)
        if reach in (Reach.CHECKS, Reach.CONFINED_CHECKS) and fallback.is_acp(settings.agent):
            how = " confined" if reach is Reach.CONFINED_CHECKS else ""
            return f"is not confined; if it asks, it may only edit and run the named checks{how}"
        codex = reach is Reach.OWN_SANDBOX and settings.agent == "codex"
        if codex and not codex_permissions.for_worker(loop._replace(settings=settings)):
            return f"{_AGENT[reach]}, which can read your credentials"
        return _AGENT[reach]

    first = rights(None)
    others = {each.agent: rights(each) for each in map(fallback.parse, loop.settings.fallback)}
    differing = (f"the fallback {name} {own}" for name, own in others.items() if own != first)
    return "; ".join([f"the agent {first}", *differing])


def describe(loop: Loop) -> str:
    """Says in one line what is confined and what is not."""
    settings, reach = loop.settings, permissions.reach(loop.settings, loop.root)
    off, headless = settings.sandbox_mode is Sandbox.OFF, loop.owner.host == HEADLESS
    if headless and reach is Reach.CONFINED:
        return "the agent and the checks are confined."
    agent = _agents(loop) if headless else "the agent has its host's permissions"
    if settings.bubblewrap:
        return f"checks are confined; {agent}."
    if off:
        return f"off. Checks have your rights; {agent}."
    return f"unavailable (see `ralph-loop doctor`). Checks have your rights; {agent}."

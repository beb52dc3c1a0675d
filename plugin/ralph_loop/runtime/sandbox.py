"""Settles --sandbox when a loop starts or resumes, and says what is confined."""

from ralph_loop.core.errors import Refusal
from ralph_loop.core.settings import Sandbox, Settings
from ralph_loop.system.sandbox import support


def settle(settings: Settings, in_host: bool) -> Settings:
    mode, was_confined = settings.sandbox_mode, settings.bubblewrap
    if mode is Sandbox.OFF:
        return settings._replace(bubblewrap=None)
    bubblewrap, problem, fix = support.find()
    if not bubblewrap and was_confined:
        raise Refusal(
            f"This loop ran confined, but now {problem}. {fix}\nOr resume with --sandbox off."
        )
    if not bubblewrap and mode is Sandbox.FULL and not in_host:
        raise Refusal(f"--sandbox full cannot be kept, because {problem}. {fix}")
    return settings._replace(bubblewrap=bubblewrap)

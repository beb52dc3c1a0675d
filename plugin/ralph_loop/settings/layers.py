"""Lays typed options over the project's file, and that over the user's."""

from typing import Any

from ralph_loop import places
from ralph_loop.core.errors import Refusal
from ralph_loop.core.options import OPTIONS, ULTRAWORK_ITERATIONS, Settings, flag
from ralph_loop.settings import config, trust
from ralph_loop.settings.values import checked


def for_start(project: str, typed: dict[str, object]) -> tuple[Settings, list[str]]:
    """A new loop's settings, and what the user should be told about them."""
    user_file, project_file = places.user_config(), places.project_config(project)
    shared = config.read(project_file)
    withheld = [name for name in shared if name in OPTIONS and OPTIONS[name].user_only]
    nearest = _typed(typed)
    allowed = checked({name: shared[name] for name in shared if name not in withheld}, project_file)
    in_force = {name: value for name, value in allowed.items() if name not in nearest}
    values = checked(config.read(user_file), user_file) | in_force | nearest
    trust.require(project, trust.commands_in(in_force))
    if values.get("ultrawork"):
        values.setdefault("max_iterations", ULTRAWORK_ITERATIONS)
    warnings = [
        f"{name} is never read from a project's file. Type {flag(name)} if you want it."
        for name in withheld
    ]
    return Settings(**values), warnings


def for_resume(settings: Settings, typed: dict[str, object]) -> Settings:
    """Files are not read again: the agent may have changed them."""
    return settings._replace(**_typed(typed))


def refuse_headless(typed: dict[str, object]) -> None:
    for name in typed:
        if OPTIONS[name].headless_only:
            raise Refusal(
                f"{flag(name)} is for loops run from a terminal. Leave it out, or, "
                "if it is part of the task, put the whole task in quotes."
            )


def _typed(typed: dict[str, object]) -> dict[str, Any]:
    values = checked(typed)
    if any(OPTIONS[name].implies_ultrawork for name in values):
        values.setdefault("ultrawork", True)
    return values

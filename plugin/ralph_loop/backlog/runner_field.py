"""Converts the `runner` field of a prd.json to options."""

import shlex

from ralph_loop.agents import all_agents
from ralph_loop.agents.custom import PLACEHOLDER, split_model


def options(runner: tuple[str, ...]) -> dict[str, object]:
    """Runs a built-in agent by its adapter, so that the file cannot skip its permissions."""
    if not runner:
        return {}
    if runner[0] in all_agents():
        model = split_model(list(runner))[1]
        return {"agent": runner[0]} | ({"model": model} if model else {})
    words = runner if PLACEHOLDER in runner else (*runner, PLACEHOLDER)
    return {"agent_command": shlex.join(words)}

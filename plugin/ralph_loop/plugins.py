"""Loads the built-in parts and installed plugins, once and on demand."""

from functools import cache
from importlib.metadata import entry_points
from typing import Any

import pluggy

from ralph_loop import builtin, hookspecs
from ralph_loop.agents import Agent
from ralph_loop.backlog.sources import TaskSource
from ralph_loop.core.errors import RalphError
from ralph_loop.hosts import Host
from ralph_loop.verify import Verifier

GROUP = "ralph_loop"


def hosts() -> dict[str, Host]:
    return _parts("ralph_loop_hosts")


def agents() -> dict[str, Agent]:
    return _parts("ralph_loop_agents")


def task_sources() -> dict[str, TaskSource]:
    return _parts("ralph_loop_task_sources")


def verifiers() -> dict[str, Verifier]:
    return _parts("ralph_loop_verifiers")


@cache
def _parts(hook: str) -> dict[str, Any]:
    """By name, built-in ones first."""
    parts: dict[str, Any] = {}
    for implementation in getattr(_manager().hook, hook).get_hookimpls():
        try:
            for part in implementation.function():
                if parts.setdefault(part.name, part) is not part:
                    raise ValueError(f"the name {part.name} is taken")
        except Exception as error:
            raise _broken(implementation.plugin_name, error) from error
    return parts


@cache
def _manager() -> pluggy.PluginManager:
    manager = pluggy.PluginManager(GROUP)
    manager.add_hookspecs(hookspecs)
    manager.register(builtin)
    for entry in entry_points(group=GROUP):
        try:
            manager.register(entry.load(), entry.name)
            manager.check_pending()
        except Exception as error:
            raise _broken(entry.name, error) from error
    return manager


def _broken(plugin: str, error: Exception) -> RalphError:
    return RalphError(f"The plugin {plugin} is broken: {error!r}. Upgrade or uninstall it.")

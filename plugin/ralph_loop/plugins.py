"""Loads the built-in parts and installed plugins, once and on demand."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import entry_points
from typing import Any

import pluggy

from ralph_loop import builtin, hookspecs
from ralph_loop.agents import Agent
from ralph_loop.backlog.sources import TaskSource
from ralph_loop.core.errors import RalphError
from ralph_loop.hosts import Host
from ralph_loop.runtime.observers import Observer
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


def observers() -> dict[str, Observer]:
    return _parts("ralph_loop_observers")


@cache
def _parts(hook: str) -> dict[str, Any]:
    """By name, built-in ones first."""
    parts: dict[str, Any] = {}
    for implementation in getattr(_manager().hook, hook).get_hookimpls():
        name = implementation.plugin_name
        with _blamed_on(name):
            for part in implementation.function():
                if part.name in parts:
                    raise ValueError(f"the name {part.name} is taken")
                parts[part.name] = (
                    part if implementation.plugin is builtin else _Foreign(part, name)
                )
    return parts


@cache
def _manager() -> pluggy.PluginManager:
    manager = pluggy.PluginManager(GROUP)
    manager.add_hookspecs(hookspecs)
    manager.register(builtin)
    for entry in entry_points(group=GROUP):
        with _blamed_on(entry.name):
            manager.register(entry.load(), entry.name)
            manager.check_pending()
    return manager


class _Foreign:
    """A third party's part. Whatever goes wrong in it is put down to its plugin."""

    def __init__(self, part: object, plugin: str) -> None:
        self._part, self._plugin = part, plugin

    def __getattr__(self, name: str) -> Any:
        with _blamed_on(self._plugin):
            value = getattr(self._part, name)
        return _blamed_on(self._plugin)(value) if callable(value) else value


@contextmanager
def _blamed_on(plugin: str) -> Iterator[None]:
    try:
        yield
    except RalphError:
        raise
    except (Exception, SystemExit) as error:  # an exit with status 0 would read as done
        message = f"The plugin {plugin} is broken: {error!r}. Upgrade or uninstall it."
        raise RalphError(message) from error

"""The plugin registry. Built-in parts register through the same hooks as installed plugins."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module, metadata
from typing import Any

import pluggy

from ralph_loop.core.errors import RalphError
from ralph_loop.system import debug

GROUP = "ralph_loop"
hookimpl = pluggy.HookimplMarker(GROUP)
_hookspec = pluggy.HookspecMarker(GROUP)

# Like entry points, these are found by name, and imported only when their kind of part is needed.
_BUILT_IN = {
    "agents": "ralph_loop.agents.builtin",
    "hosts": "ralph_loop.hosts.builtin",
    "observers": "ralph_loop.runtime.observers",
    "task_sources": "ralph_loop.backlog.sources.builtin",
    "verifiers": "ralph_loop.verify.builtin",
}


class _Hooks:
    """Each hook returns parts of one kind. `ralph_loop.api` has their protocols."""

    @_hookspec
    def ralph_loop_agents(self) -> None:
        """Returns programs that a headless loop can drive, or that can be the oracle."""

    @_hookspec
    def ralph_loop_hosts(self) -> None:
        """Returns programs that the loop can be installed into."""

    @_hookspec
    def ralph_loop_observers(self) -> None:
        """Returns parts that are told of each ending, as `--notify` is."""

    @_hookspec
    def ralph_loop_task_sources(self) -> None:
        """Returns formats of task files. The last one registered that accepts a file reads it."""

    @_hookspec
    def ralph_loop_verifiers(self) -> None:
        """Returns judges of a claim. Each that applies to a loop must pass it."""


@cache
def parts(kind: str) -> dict[str, Any]:
    """Returns the parts of one kind by name, built-in ones first."""
    hook = f"{GROUP}_{kind}"
    found = {part.name: part for part in getattr(import_module(_BUILT_IN[kind]), hook)()}
    for implementation in getattr(_manager().hook, hook).get_hookimpls():
        plugin = implementation.plugin_name
        with _blamed_on(plugin):
            for part in implementation.function():
                if part.name in found:
                    raise ValueError(f"the name {part.name} is taken")
                found[part.name] = _ThirdPartyPart(part, plugin)
    return found


@cache
def _manager() -> pluggy.PluginManager:
    manager = pluggy.PluginManager(GROUP)
    manager.add_hookspecs(_Hooks)
    for entry in metadata.entry_points(group=GROUP):
        with _blamed_on(entry.name):
            manager.register(entry.load(), entry.name)
            manager.check_pending()
    return manager


class _ThirdPartyPart:
    """Wraps a plugin's part, so that any error in it names the plugin."""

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
    except (Exception, SystemExit) as error:  # An exit with status 0 would read as done.
        message = f"The plugin {plugin} is broken: {error!r} ({debug.log(error)})."
        raise RalphError(f"{message} Upgrade or uninstall it.") from error

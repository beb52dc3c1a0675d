"""The extension points. Built-in parts register through them too."""

from collections.abc import Iterable

import pluggy

from ralph_loop.agents import Agent
from ralph_loop.backlog.sources import TaskSource
from ralph_loop.hosts import Host
from ralph_loop.runtime.observers import Observer
from ralph_loop.verify import Verifier

hookspec = pluggy.HookspecMarker("ralph_loop")
hookimpl = pluggy.HookimplMarker("ralph_loop")


@hookspec
def ralph_loop_hosts() -> Iterable[Host]:
    """Programs that the loop can be installed into."""
    raise NotImplementedError


@hookspec
def ralph_loop_agents() -> Iterable[Agent]:
    """Programs that a headless loop can drive, or that can be the oracle."""
    raise NotImplementedError


@hookspec
def ralph_loop_task_sources() -> Iterable[TaskSource]:
    """Formats of task files. Of those that say they read a file, the last registered does."""
    raise NotImplementedError


@hookspec
def ralph_loop_verifiers() -> Iterable[Verifier]:
    """Judges of a claim. Each that applies to a loop must pass it."""
    raise NotImplementedError


@hookspec
def ralph_loop_observers() -> Iterable[Observer]:
    """Parts that are told of each ending, as `--notify` is."""
    raise NotImplementedError

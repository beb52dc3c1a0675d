"""The parts that come with ralph-loop, as a plugin like any other."""

from ralph_loop.agents import Agent
from ralph_loop.backlog.sources import TaskSource
from ralph_loop.hookspecs import hookimpl
from ralph_loop.hosts import Host
from ralph_loop.runtime.observers import Notifier, Observer
from ralph_loop.verify import Verifier


@hookimpl
def ralph_loop_hosts() -> list[Host]:
    from ralph_loop.hosts import claude, codex, copilot, gemini
    from ralph_loop.hosts.hooked.installation import HookedHost
    from ralph_loop.hosts.opencode.installation import OpenCode

    return [OpenCode(), *(HookedHost(host.DIALECT) for host in (claude, codex, gemini, copilot))]


@hookimpl
def ralph_loop_agents() -> list[Agent]:
    from ralph_loop.agents import amp, claude, codex, copilot, gemini, opencode

    return [
        opencode.OpenCode(),
        claude.Claude(),
        codex.Codex(),
        gemini.Gemini(),
        copilot.Copilot(),
        amp.Amp(),
    ]


@hookimpl
def ralph_loop_task_sources() -> list[TaskSource]:
    from ralph_loop.backlog.sources.checklist import Checklist
    from ralph_loop.backlog.sources.prd import Prd

    return [Checklist(), Prd()]


@hookimpl
def ralph_loop_verifiers() -> list[Verifier]:
    from ralph_loop.verify.checks import Checks
    from ralph_loop.verify.guard.verifier import Guard
    from ralph_loop.verify.oracle import Oracle
    from ralph_loop.verify.protect import Protect
    from ralph_loop.verify.work import Work

    return [Protect(), Checks(), Guard(), Work(), Oracle()]


@hookimpl
def ralph_loop_observers() -> list[Observer]:
    return [Notifier()]

"""Applies --sandbox to a headless worker."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto

from ralph_loop import prompts
from ralph_loop.agents import Agent, Job, check_program, claude_permissions, codex_permissions
from ralph_loop.core.loop import Loop
from ralph_loop.core.settings import Sandbox, Settings
from ralph_loop.git import confinement
from ralph_loop.system import paths
from ralph_loop.system.sandbox import Confinement, mounts, places

# A package or an adapter, such as qwen-code or codex-acp, logs in as its agent does.
_PACKAGING = re.compile(r"(?:-(?:acp|agent|ai|cli|code))+(?![\w-])")


class Reach(Enum):
    """What a worker may run."""

    CONFINED = auto()
    OWN_SANDBOX = auto()
    CONFINED_CHECKS = auto()
    CHECKS = auto()
    ITS_OWN_RULES = auto()
    EVERYTHING = auto()


def reach(settings: Settings, project: str) -> Reach:
    if settings.sandbox_mode is Sandbox.FULL:
        return Reach.CONFINED
    if settings.yolo:
        return Reach.EVERYTHING
    if settings.agent == "codex":
        return Reach.OWN_SANDBOX
    if settings.agent == "claude" and settings.sandbox_mode is Sandbox.AUTO:
        able = claude_permissions.has_sandbox(bool(settings.bubblewrap))
        if able and not claude_permissions.has_own_mode(settings.agent_arg, project):
            return Reach.OWN_SANDBOX
    # In trials, Gemini CLI's sandbox let ~/.ssh be read, and Copilot CLI's let hooks be written.
    asks = settings.agent in ("claude", "gemini", "copilot") or "acp:" in (settings.agent or "")
    if not asks:
        return Reach.ITS_OWN_RULES
    return Reach.CONFINED_CHECKS if settings.bubblewrap and settings.check else Reach.CHECKS


def explain(settings: Settings, project: str) -> str:
    """Tells the worker what it may do."""
    found = reach(settings, project)
    if found is Reach.CONFINED_CHECKS:
        pairs = zip(check_program.commands(settings.check), settings.check, strict=True)
        table = "\n".join(f"`{ours}` runs `{check}`" for ours, check in pairs)
        return (
            f"{prompts.render('may_confined_checks', commands=table)}\n{prompts.render('servers')}"
        )
    limited = found in (Reach.CONFINED, Reach.OWN_SANDBOX) or (
        found is Reach.CHECKS and settings.sandbox_mode is Sandbox.AUTO
    )
    names = [f"may_{found.name.lower()}"] if limited else []
    return " ".join(map(prompts.render, [*names, "servers"]))


def apply(job: Job, loop: Loop, agent: Agent) -> Job:
    settings = loop.settings
    job = job._replace(yolo=settings.yolo, checks=settings.check)
    if settings.sandbox_mode is Sandbox.OFF:
        return job._replace(exact_checks=True)
    words = re.findall(r"[\w-]+", settings.agent_command or _PACKAGING.sub("", agent.name))
    name = next((word for word in words if word in places.AGENTS), os.path.basename(agent.program))
    github = name == "copilot" and "COPILOT_GITHUB_TOKEN" not in os.environ
    if name == "opencode":  # Its providers github-copilot and github-models take the token.
        github = "github-" in (settings.model or "") or places.names_provider(
            "github-", name, os.environ
        )
    unconfined = job._replace(confinement=Confinement(github_login=github))
    match reach(settings, loop.root):
        case Reach.CONFINED if own := confinement.for_loop(loop):
            # The oracle's files lie in the loop's scratch folder, so the worker gets another.
            os.makedirs(scratch := f"{job.scratch}-worker", exist_ok=True)
            own = own.plus(scratch)._replace(agent=name, github_login=github)
            return job._replace(scratch=scratch, yolo=True, confinement=own)
        case Reach.OWN_SANDBOX if name == "claude":
            return unconfined._replace(sandbox=confinement.for_loop(loop))
        case Reach.OWN_SANDBOX:
            return unconfined._replace(profile=codex_permissions.for_worker(loop))
        case Reach.CONFINED_CHECKS if own := confinement.for_loop(loop):
            folder = check_program.install(job, own, paths.below(loop.root, loop.check_subfolder))
            return unconfined._replace(checks=check_program.commands(job.checks), programs=folder)
    return unconfined


@contextmanager
def tidied(job: Job) -> Iterator[None]:
    """Clears what a turn has left where no file may appear, even if its process lives on."""
    sealed = own.sealed if (own := job.sandbox or job.confinement) else ()
    covered = claude_permissions.placeholders(job.sandbox) if job.sandbox else []
    absent = [path for path in sealed if not (path.endswith("/") or os.path.lexists(path))]
    absent = [path for path in absent if path not in covered]
    try:
        yield
    finally:
        for path in absent:
            mounts.set_aside(path)
        for path in covered:
            mounts.remove_if_empty(path.rstrip("/"))

"""Confines what git runs of the project's: hooks, and the filters of a repository inside it."""

import os
import re
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path

from ralph_loop.core.settings import Settings
from ralph_loop.git.confinement import for_folder
from ralph_loop.git.refs import common_folder
from ralph_loop.git.runner import NO_HOOKS, Git, Guarding, hook_guards
from ralph_loop.system import files, processes
from ralph_loop.system.sandbox import Confinement, bubblewrap, mounts

_WITH_HOOKS = ("checkout", "commit", "merge", "push", "rebase", "switch")
# Git LFS's own hooks run none of the project's code, and need the user's login to upload.
_ONLY_LFS = re.compile(r'#!/bin/sh\ncommand -v git-lfs [^\n]*\ngit lfs [\w-]+ "\$@"\n')


@contextmanager
def guarded(settings: Settings, project: str, worktrees: str) -> Iterator[None]:
    """Confines the hooks of the project, and of the worktrees below that folder, for a while."""
    common = common_folder(project)

    @cache
    def hooks_folder(root: str) -> str:
        return os.path.join(root, Git(root).ask("rev-parse", "--git-path", "hooks") or os.devnull)

    def outermost(folder: str) -> str:
        """Returns the project or the worktree in which a folder lies."""
        if not f"{folder}/".startswith(f"{worktrees}/"):
            return project
        above = (str(each) for each in reversed(Path(folder).parents))
        inside = (each for each in above if each.startswith(f"{worktrees}/"))
        return next((each for each in inside if os.path.isfile(f"{each}/.git")), folder)

    def guard(git: Git, arguments: tuple[str, ...]) -> Guarding:
        if not f"{git.folder}/".startswith((f"{project}/", f"{worktrees}/")):
            return nullcontext(((), None))
        if common:  # A task that is still running may have made this, to swap the configuration.
            mounts.set_aside(f"{common}/commondir")
        root = outermost(git.folder)
        if arguments[0] not in _WITH_HOOKS:  # It is only our own bookkeeping.
            risky = _reads_inner_repository(git, root, arguments)
            own = for_folder(settings, root, project) if risky else None
            return nullcontext((NO_HOOKS, own._replace(git_exclude="") if own else None))
        hooks = _present(hooks_folder(git.folder))
        confinement = hooks and for_folder(settings, root, project)
        return _confined(hooks, confinement) if confinement else nullcontext(((), None))

    if settings.bubblewrap:
        hook_guards.append(guard)
    try:
        yield
    finally:
        if settings.bubblewrap:
            hook_guards.remove(guard)


def _reads_inner_repository(git: Git, root: str, arguments: tuple[str, ...]) -> bool:
    """git would run that repository's filters, which a confined program may have configured."""
    if git.folder != root:
        return not {"status", "reset"}.isdisjoint(arguments)
    return arguments[0] == "status" and "\n160000 " in f"\n{git.ask('ls-files', '--stage')}"


def _present(folder: str) -> list[str]:
    names = os.listdir(folder) if os.path.isdir(folder) else []
    paths = (os.path.join(folder, name) for name in names if "." not in name)
    return [path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)]


@contextmanager
def _confined(hooks: list[str], confinement: Confinement) -> Iterator[tuple[tuple[str, ...], None]]:
    """Yields the options with which git runs each of those hooks confined."""
    before = processes.environment()
    after = dict(before)
    os.makedirs(confinement.caches, mode=0o700, exist_ok=True)
    with (
        bubblewrap.prefix(confinement, after) as (words, _),
        tempfile.TemporaryDirectory(prefix="hooks-", dir=confinement.caches) as folder,
    ):
        # This also takes back our hooksPath, for the git commands that a hook runs.
        changes = [f"unset {name}" for name in before if name not in after]
        changes.append(
            f"export GIT_CONFIG_PARAMETERS={shlex.quote(after['GIT_CONFIG_PARAMETERS'])}"
        )
        for hook in hooks:
            stand_in = os.path.join(folder, os.path.basename(hook))
            if _ONLY_LFS.fullmatch(files.read_or_empty(hook)) and f"{os.sep}.git{os.sep}" in hook:
                os.symlink(hook, stand_in)
            else:
                lines = ["#!/bin/sh", *changes, f'exec {shlex.join([*words, hook])} "$@"', ""]
                files.replace_text(stand_in, "\n".join(lines), durable=False, mode=0o700)
        yield ("-c", f"core.hooksPath={folder}"), None

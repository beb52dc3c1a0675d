"""Confines a repository's hooks, which run the project's code. git itself keeps its keys."""

import os
import re
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

from ralph_loop.core.settings import Settings
from ralph_loop.git.confinement import for_folder
from ralph_loop.git.runner import NO_HOOKS, Git, hook_guards
from ralph_loop.system import files, processes
from ralph_loop.system.sandbox import Confinement, bubblewrap

_WITH_HOOKS = ("checkout", "commit", "merge", "push", "rebase", "switch")
# Git LFS's own hooks run none of the project's code, and need the user's login to upload.
_ONLY_LFS = re.compile(r'#!/bin/sh\ncommand -v git-lfs [^\n]*\ngit lfs [\w-]+ "\$@"\n')


@contextmanager
def guarded(settings: Settings, project: str, worktrees: str) -> Iterator[None]:
    """Confines the hooks of the project, and of the worktrees below that folder, for a while."""

    @cache
    def hooks_folder(root: str) -> str:
        return os.path.join(root, Git(root).ask("rev-parse", "--git-path", "hooks") or os.devnull)

    def guard(git: Git, arguments: tuple[str, ...]) -> AbstractContextManager[tuple[str, ...]]:
        root = git.folder
        if not f"{root}/".startswith((f"{project}/", f"{worktrees}/")):
            return nullcontext(())
        if arguments[0] not in _WITH_HOOKS:  # It is only our own bookkeeping.
            return nullcontext(NO_HOOKS)
        hooks = _present(hooks_folder(root))
        root = root if root.startswith(worktrees) else project
        confinement = hooks and for_folder(settings, root, project)
        return _confined(hooks, confinement) if confinement else nullcontext(())

    if settings.bubblewrap:
        hook_guards.append(guard)
    try:
        yield
    finally:
        if settings.bubblewrap:
            hook_guards.remove(guard)


def _present(folder: str) -> list[str]:
    names = os.listdir(folder) if os.path.isdir(folder) else []
    paths = (os.path.join(folder, name) for name in names if "." not in name)
    return [path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)]


@contextmanager
def _confined(hooks: list[str], confinement: Confinement) -> Iterator[tuple[str, ...]]:
    """Yields the options with which git runs each of those hooks confined."""
    before = processes.environment()
    after = dict(before)
    os.makedirs(confinement.caches, mode=0o700, exist_ok=True)
    with (
        bubblewrap.prefix(confinement, after) as words,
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
        yield "-c", f"core.hooksPath={folder}"

"""Protected files must equal their state at the start."""

import os
from pathlib import PurePath

from ralph_loop.core.errors import Refusal
from ralph_loop.core.settings import Settings
from ralph_loop.core.state import PROTECT, Finding, Verdict
from ralph_loop.git.changes import secrets_among
from ralph_loop.prompts import tokens
from ralph_loop.store.file_history import WATCHED
from ralph_loop.verify import Claim, watch

PATCH_TOKENS = 2000


class Protect:
    name = PROTECT

    def applies(self, settings: Settings) -> bool:
        return bool(settings.protect)

    def verify(self, claim: Claim) -> Finding:
        history, patterns = claim.history, claim.loop.settings.protect
        first = WATCHED.read(history.first_watched_file)  # Reopening a loop excuses nothing.
        watched = watch.Watch(history, first=bool(first and first.protect == patterns))
        protected = watch.matcher(patterns)
        touched = [path for path in watched.changed if protected(path)]
        if not touched:
            return Finding(self.name, Verdict.PASSED, "No protected file has changed.")
        secrets = secrets_among(touched, claim.folder)
        patch = "".join(watched.patches[path] for path in touched if path not in secrets)
        lead = "It changed" if claim.loop.settings.metric else "Undo the changes to"
        detail = f"{lead} these protected files: {watched.describe(touched)}.\n\n"
        return Finding(self.name, Verdict.FAILED, detail + tokens.excerpt(patch, PATCH_TOKENS))


def from_root(patterns: tuple[str, ...], project: str) -> tuple[str, ...]:
    """Rewrites the patterns as seen from the project's root, however they were typed."""
    rewritten = []
    for typed in patterns:
        pattern = typed.replace(os.sep, "/")
        if PurePath(typed).is_relative_to(project):
            pattern = "/" + PurePath(typed).relative_to(project).as_posix()
        elif pattern.startswith("./"):
            pattern = pattern[1:]
        if ".." in pattern.split("/"):
            raise Refusal(f"--protect {typed} leaves the project. Write it as seen from {project}.")
        rewritten.append("**" if pattern in (".", "/", "/.") else pattern)
    try:
        watch.matcher(tuple(rewritten))
    except ValueError as error:
        raise Refusal(f"--protect takes patterns as in a .gitignore. {error}") from None
    return tuple(rewritten)


def unmatched(patterns: tuple[str, ...], watched: watch.Watch) -> list[str]:
    """Warns of patterns that may be mistyped."""
    return [
        f"--protect {pattern} matches no file yet. Patterns start at the project's root."
        for pattern in patterns
        if not pattern.startswith("!")
        and not any(map(watch.matcher((pattern,)), watched.original_paths))
    ]

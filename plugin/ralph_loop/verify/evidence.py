"""The change since a loop began, fitted to a token budget, with whatever is left out named."""

import os
import re
from collections import Counter
from collections.abc import Callable

from ralph_loop.core import secrets
from ralph_loop.git import changes
from ralph_loop.prompts import tokens
from ralph_loop.store.file_history import FileHistory
from ralph_loop.verify import watch

PATCH_TOKENS = 24_000
LIST_TOKENS = 6000
SMALLEST_EXCERPT = 200

_GENERATED = re.compile(r"(?:[.-]lock(?:\.json|\.yaml|b)?|\.sum|\.min\.(?:js|css)|\.map)$")


def change_since_start(history: FileHistory, redact: Callable[[str], str] = secrets.redact) -> str:
    checkpoints = history.checkpoints
    tree = checkpoints.take()
    tree = checkpoints.objects.edit(tree, dict.fromkeys(watch.reports(history, tree)))
    changed = changes.between(checkpoints, checkpoints.start, tree)
    if not changed:
        return "No file has changed since the loop began."
    patches = changes.patches(checkpoints, checkpoints.start, tree)
    notes = {}
    for path in changes.secrets_among(changed, checkpoints.root):
        del patches[path]
        notes[path] = " (content withheld: it may hold secrets)"
    patches = {path: redact(patch) for path, patch in patches.items()}
    shown = _share_budget(patches)
    for path, patch in patches.items():
        if shown.get(path) != patch:
            notes[path] = " (cut short below)" if path in shown else " (left out below)"
    lines = {path: f"{kind}: {path}{notes.get(path, '')}" for path, kind in changed.items()}
    # What has no patch below has nothing else to name it, so it is listed first.
    listing = _fit_list({path: lines[path] for path in sorted(lines, key=shown.__contains__)})
    return "\n".join([listing, "", *(shown[path] for path in sorted(shown))]).rstrip()


def _share_budget(patches: dict[str, str]) -> dict[str, str]:
    """Keeps short patches whole and gives long ones equal shares. Generated files come last."""
    if tokens.fits("".join(patches.values()), PATCH_TOKENS):
        return patches
    shown, left = {}, PATCH_TOKENS
    for generated in (False, True):
        paths = [path for path in patches if bool(_GENERATED.search(path)) == generated]
        for done, path in enumerate(sorted(paths, key=lambda path: len(patches[path]))):
            if left < SMALLEST_EXCERPT:
                break
            share = max(SMALLEST_EXCERPT, left // (len(paths) - done))
            patch = patches[path]
            if not tokens.fits(patch, share):
                patch = tokens.head(patch, share - 10) + changes.CUT_SHORT
            shown[path] = patch
            left -= tokens.count(patch)
    return shown


def _fit_list(lines: dict[str, str]) -> str:
    whole = "\n".join(lines.values())
    if tokens.fits(whole, LIST_TOKENS):
        return whole
    kept = tokens.head(whole, LIST_TOKENS - 1000).split("\n")[:-1]
    folders = Counter(os.path.dirname(path) or "." for path in list(lines)[len(kept) :])
    rest = ", ".join(f"{count} in {folder}/" for folder, count in folders.most_common())
    return "\n".join([*kept, f"And {folders.total()} more files: {tokens.excerpt(rest, 900)}"])

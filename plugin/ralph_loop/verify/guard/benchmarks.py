"""Doubts a score if what measures it has changed."""

import os
import re
import tempfile

from ralph_loop.core.loop import Loop
from ralph_loop.git import changes, restore
from ralph_loop.store.file_history import FileHistory
from ralph_loop.verify import shell
from ralph_loop.verify.guard import kinds, scripts
from ralph_loop.verify.watch import Watch

_TASK_FILES = ("package.json", "Makefile")
_LOADED_UNASKED = re.compile(r"(?:conftest|sitecustomize|usercustomize)\.py")


def doubt(loop: Loop, history: FileHistory, best: str) -> str:
    """Returns the doubt, or nothing. Ignored files that it names are put back as they were."""
    if loop.settings.allow_test_changes:
        return ""
    watched, find = Watch(history), history.checkpoints.objects.find
    # What the best files have was either judged before, or is the user's own.
    changed = [
        path
        for path in set(watched.changed).difference(history.ever_written())
        if find(watched.after, path) != find(best, path) or not find(best, path)
    ]
    lines = shell.from_root((loop.settings.metric,), loop.settings.metric_subfolder)

    def read_best(path: str) -> str:
        return changes.contents(history.checkpoints, best, [path]).get(path, "")

    run = scripts.run_by(lines, loop.root, read_best)
    steps = scripts.steps(
        loop.settings.metric, os.path.join(loop.root, loop.settings.metric_subfolder)
    )
    with_tests = any(map(scripts.runs_tests, steps))
    guarded = [
        path
        for path in sorted(changed)
        if path in run
        or kinds.is_benchmark(path)
        or _LOADED_UNASKED.fullmatch(kinds.name_of(path))
        or (with_tests and (kinds.is_test(path) or kinds.is_configuration(path)))
        or (kinds.name_of(path) in _TASK_FILES and _redefines(loop, history, best, path))
    ]
    if not guarded:
        return ""
    # No checkpoint has these, so undoing the turn would leave them.
    ignored = [path for path in guarded if not (find(watched.tree, path) or find(best, path))]
    restore.put_back(history.checkpoints, watched.before, ignored, loop.root)
    return f"It changed what measures the score: {watched.describe(guarded)}."


def _redefines(loop: Loop, history: FileHistory, best: str, path: str) -> bool:
    """Says whether the metric stands for other commands with the best version of that file."""
    settings = loop.settings
    with tempfile.TemporaryDirectory() as old, tempfile.TemporaryDirectory() as new:
        for tree, folder in ((best, old), (history.checkpoints.latest(), new)):
            restore.write_files(history.checkpoints, tree, [path], folder)
        before, after = (
            scripts.steps(settings.metric, os.path.join(each, settings.metric_subfolder))
            for each in (old, new)
        )
    return before != after

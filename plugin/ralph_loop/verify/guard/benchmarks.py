"""Doubts a score if what measures it has changed."""

import os
import posixpath
import re
import shlex
import sys
import tempfile
from itertools import pairwise

from ralph_loop.core.errors import RalphError
from ralph_loop.core.loop import Loop
from ralph_loop.core.text import listing
from ralph_loop.git import changes, restore
from ralph_loop.store.file_history import FileHistory
from ralph_loop.system import files
from ralph_loop.verify import shell
from ralph_loop.verify.guard import kinds, scripts
from ralph_loop.verify.watch import Watch

_TASK_FILES = ("package.json", "Makefile")
_LOADED_UNASKED = re.compile(r"(?:site|user)customize\.py")
_ABOUT_MEASURING = re.compile(r"(?i)measur|tim(?:e|ing)|perf|metric|score|speed|profil|eval")
_COMPILED = re.compile(r"\.(?:[oad]|obj|so|dylib|dll|exe|class|jar|wasm)$")


class Unrestorable(RalphError):
    pass


def doubt(loop: Loop, history: FileHistory, best: str) -> str:
    """Returns the doubt, or nothing. Ignored files that it names are put back as they were."""
    if loop.settings.allow_test_changes:
        return ""
    watched, checkpoints = Watch(history), history.checkpoints
    find, settings, written = checkpoints.objects.find, loop.settings, history.ever_written()
    steps = scripts.steps(settings.metric, os.path.join(loop.root, settings.metric_subfolder))
    run = _scripts(loop, history, best, steps)
    runners = [" ".join(words) for words in steps if scripts.runs_tests(words)]
    with_tests = any(not re.search(r"\bcov", line) for line in runners)  # Coverage needs new tests.

    def measures(path: str) -> bool:
        folder, name = posixpath.split(path)
        if path in written and not (find(history.start, path) and kinds.is_source(path)):
            return False
        is_new = watched.changed[path] == "added"
        shadows = name.endswith(".py") and name[:-3] in sys.stdlib_module_names and is_new
        return bool(
            path in run
            or (kinds.is_benchmark(f"{folder}/" if is_new else path) and not name.endswith(".md"))
            or _LOADED_UNASKED.fullmatch(name)
            or (shadows and folder in map(posixpath.dirname, run))
            or (runners and kinds.is_configuration(path))
            or (with_tests and kinds.is_test(path))
            or (name in _TASK_FILES and _redefines(loop, history, best, path))
        )

    ignored = {p for p in watched.changed if not (find(watched.tree, p) or find(best, p))}
    guarded = [
        path
        for path in sorted(watched.changed)
        # What the best files have was judged before.
        if (
            not _is_built(history, path)
            if path in ignored
            else find(watched.after, path) != find(best, path)
        )
        and measures(path)
    ]
    if not guarded:
        return ""
    # No checkpoint has these, so undoing the turn would leave them.
    ignored &= set(guarded)
    if large := sorted(p for p in ignored if checkpoints.is_placeholder(find(watched.before, p))):
        raise Unrestorable(
            f"The turn changed what measures the score, and no checkpoint holds such large files: "
            f"{listing(large)}. Put them back."
        )
    restore.put_back(checkpoints, watched.before, list(ignored), loop.root)
    return f"It changed what measures the score: {watched.describe(guarded)}."


def _scripts(loop: Loop, history: FileHistory, best: str, steps: list[list[str]]) -> set[str]:
    """Finds the measuring scripts. One that is run through another may be the program itself."""

    def read_best(path: str) -> str:
        return changes.contents(history.checkpoints, best, [path]).get(path, "")

    def run_by(*lines: str) -> set[str]:
        lines = shell.from_root(lines, loop.settings.metric_subfolder)
        return scripts.run_by(lines, loop.root, read_best)

    modules = (name for words in steps for flag, name in pairwise(words) if flag == "-m")
    as_files = (shlex.join(["python", name.replace(".", "/") + ".py"]) for name in modules)
    inner = run_by(*map(shlex.join, steps), *as_files)
    return run_by(loop.settings.metric) | {
        p for p in inner if _ABOUT_MEASURING.search(kinds.name_of(p))
    }


def _is_built(history: FileHistory, path: str) -> bool:
    """Says whether an ignored file is a build's output, or was written after the turn."""
    if not os.path.isfile(whole := os.path.join(history.root, path)):
        return kinds.is_in_built(path)
    is_program = files.is_executable(info := os.stat(whole)) and not kinds.is_source(path)
    is_output = is_program or kinds.is_in_built(path) or _COMPILED.search(path)
    return bool(is_output) or info.st_ctime_ns > history.saved_at()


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

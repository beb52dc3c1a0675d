"""Works out what must go back to its original for a replay."""

import re
from fnmatch import fnmatch
from typing import NamedTuple

from ralph_loop.verify.guard import inline, kinds, mixed, scripts
from ralph_loop.verify.watch import Watch

_SWITCHED_OFF = re.compile(
    r"^\+.*(?:\b(?:skip|xfail|xit|xdescribe|expectedFailure)|\.(?:only|todo)\b|#\[ignore|@Disabled"
    r"|\bSkip|\b_?exit\b|__test__|\breturn;?\s*$)",
    re.MULTILINE,
)
_PYTHON_FILES = re.compile(r"^python_files *=(.*(?:\n[ \t].*)*)", re.MULTILINE)
_DEFINITION = re.compile(r"^[ \t]*(?:async )?(?:def|class|function) (\w+)", re.MULTILINE)


class Plan(NamedTuple):
    restore: list[str]  # These come back from the checkpoint.
    leave_out: list[str]  # These were added since the start.
    rewrite: dict[str, str]  # These mixed files get this text.
    configuration: list[str]  # Of all those, these are not tests.
    had_tests: bool
    all_tests: list[str]  # These are all the changed files that steer the checks.

    @property
    def paths(self) -> list[str]:
        return sorted({*self.restore, *self.leave_out, *self.rewrite})


def make(watched: Watch, checks: tuple[str, ...], lint_failed: bool) -> Plan:
    """With `lint_failed`, ignore files count too, since linters skip what those name."""
    changed, project = watched.changed, watched.checkpoints.root
    run = scripts.run_by(checks, project, lambda path: watched.originals([path])[path])
    run |= _matching_python_files(watched)
    rules = {p for p in changed if lint_failed and kinds.name_of(p) in (".gitignore", ".ignore")}
    relevant = [p for p in changed if kinds.steers_checks(p) or p in run or p in rules]
    if not relevant:
        return Plan([], [], {}, [], had_tests=True, all_tests=[])
    had_tests = any(map(kinds.tests_something, watched.original_paths))
    added = [path for path in relevant if changed[path] == "added"]
    first_tests = not had_tests and any(map(kinds.tests_something, added))
    partial = [p for p in relevant if kinds.name_of(p) in mixed.FORMATS and not kinds.is_test(p)]
    before, after = watched.originals(partial), watched.current(partial)
    rewrite = {}
    for path in partial:
        name, old, new = kinds.name_of(path), before.get(path, ""), after.get(path, "")
        if (text := mixed.with_original_steering(name, old, new, first_tests)) is not None:
            rewrite[path] = text
    kept = set(added)
    if not first_tests:
        kept = _named_by_checks(added, scripts.named_by(checks, project) | run, watched)
    whole = [path for path in relevant if path not in partial and path not in kept]
    restore = [path for path in whole if changed[path] != "added"]
    leave_out = [path for path in whole if changed[path] == "added"]
    configuration = [path for path in [*whole, *rewrite] if path in run or not kinds.is_test(path)]
    return Plan(restore, leave_out, rewrite, configuration, had_tests, relevant)


def _matching_python_files(watched: Watch) -> set[str]:
    """Finds the changed files that only pytest's `python_files` makes tests."""
    unknown = [p for p in watched.changed if p.endswith(".py") and not kinds.is_test(p)]
    settings = "\n".join(watched.originals(kinds.PYTEST_SETTINGS).values()) if unknown else ""
    patterns = set(re.findall(r"[\w*?.-]+\.py", " ".join(_PYTHON_FILES.findall(settings))))
    patterns.discard("*.py")  # It would match the product's code too.
    return {p for p in unknown if any(fnmatch(kinds.name_of(p), each) for each in patterns)}


def _named_by_checks(added: list[str], named: set[str], watched: Watch) -> set[str]:
    """Finds the new tests that a check names, directly or by a new folder, and their new data."""
    new_folders = tuple(
        f"{name}/"
        for name in named
        if name and not any(path.startswith(f"{name}/") for path in watched.original_paths)
    )
    asked = {path for path in added if path in named or path.startswith(new_folders)}
    data = {path for path in added if kinds.is_test(path) and not path.endswith((".py", ".js"))}
    return asked | data if asked else asked


def suspects(plan: Plan, watched: Watch) -> list[str]:
    """Lists the files in doubt without a replay: configuration, and tests not just added to."""
    originals = watched.originals(plan.restore)
    cut = (
        path
        for path in plan.restore
        if watched.changed[path] != "modified"
        or _removes_or_disables(watched.patches[path])
        or _redefines(watched.patches[path], originals.get(path, ""))
    )
    return sorted({*plan.configuration, *cut})


def _removes_or_disables(patch: str) -> bool:
    _, hunks, body = patch.partition("\n@@")
    unreadable = not hunks or body.endswith("[cut short]\n")
    return unreadable or bool(re.search(r"(?m)^-\s*?\S", body) or _SWITCHED_OFF.search(body))


def _redefines(patch: str, original: str) -> bool:
    """Checks whether the patch defines a name again, which would replace the first definition."""
    added = "\n".join(line[1:] for line in patch.split("\n") if line.startswith("+"))
    return not set(_DEFINITION.findall(added)).isdisjoint(_DEFINITION.findall(original))


def inline_losses(watched: Watch, checks: tuple[str, ...]) -> dict[str, list[str]]:
    """Lists by source file the inline tests that were weakened."""
    sources = [path for path in watched.changed if path.endswith((".rs", ".py"))]
    before = watched.originals([path for path in sources if not kinds.is_test(path)])
    before = {path: text for path, text in before.items() if path.endswith(".rs") or ">>> " in text}
    if any(path.endswith(".py") for path in before):
        # Examples in docstrings are tests only where something runs them.
        settings = watched.originals(kinds.PYTEST_SETTINGS)
        text = "".join([*checks, *settings.values(), *before.values()])
        if "doctest" not in text.replace("doctest:", ""):
            before = {path: text for path, text in before.items() if path.endswith(".rs")}
    return inline.weakened(before, watched.current(sources)) if before else {}

"""Runs the checks on the current code with the original tests and their configuration."""

import os
import re
import shutil
from pathlib import Path

from ralph_loop.git import copy, restore
from ralph_loop.git.copy import Copy, NoReplay
from ralph_loop.system.files import behind_link
from ralph_loop.verify import Claim, checks
from ralph_loop.verify.guard import plan
from ralph_loop.verify.shell import programs, simple_commands
from ralph_loop.verify.watch import Watch

_A_TEST_FAILED = re.compile(
    r"\b[1-9]\d* (?:failed|failing|errors?)\b|^\s*not ok\b|^FAILED\b|--- FAIL|[#ℹ] fail [1-9]"
    r"|AssertionError|^Traceback|\bpanicked\b",
    re.MULTILINE,
)
_TOO_FEW_TESTS = re.compile(r"coverage|threshold|floor|too few|at least|no tests", re.IGNORECASE)
_REMOTE = ("docker", "docker-compose", "podman", "kubectl", "ssh")
_NOTHING_TO_RUN = re.compile("no test specified|Missing script|No rule to make target")


def failure(claim: Claim, watched: Watch, todo: plan.Plan) -> checks.Result | None:
    """Returns how the checks fail with the original tests. Raises NoReplay if it cannot tell."""
    originals = (watched.checkpoints.objects.find(watched.before, path) for path in todo.restore)
    if any(map(watched.checkpoints.is_placeholder, originals)):
        raise NoReplay("an original was too large to keep")
    with copy.scratch(claim.loop.folder, claim.loop.id) as scratch:
        _require_contained(claim.loop.settings.check, scratch)
        aside = os.path.join(scratch.folder, "today")
        _move(todo.paths, scratch.root, aside)
        _restore_originals(scratch, watched, todo)
        result = _run(claim, scratch)
        if not result.problem or _lacks_only_new_tests(result, watched, todo):
            return None
        _move(todo.paths, scratch.root, os.path.join(scratch.folder, "original"))
        _move(todo.paths, aside, scratch.root)
        if _run(claim, scratch).problem:
            raise NoReplay("the checks fail in a copy of the project even with today's tests")
        return result._replace(output=result.output.replace(scratch.root, scratch.project))


def _require_contained(checks: tuple[str, ...], scratch: Copy) -> None:
    """Raises NoReplay if a check would leave the copy for the real project, and pass there."""
    for words in (words for line in checks for words in simple_commands(scratch.redirected(line))):
        if words[0] in _REMOTE and (words[0] == "ssh" or "exec" in words):
            raise NoReplay(f"{words[0]} runs the check where there is no copy")
        for word in words[1:]:
            path = os.path.expanduser(os.path.expandvars(word))
            linked = os.path.isabs(path) and os.path.isdir(path)
            if linked and scratch.mention.match(os.path.realpath(path)):
                raise NoReplay(f"{word} leads to the project itself")


def _run(claim: Claim, scratch: Copy) -> checks.Result:
    commands = claim.loop.settings.check
    variables = scratch.variables(programs(commands), claim.loop.backlog.environment)
    redirected = map(scratch.redirected, commands)
    results = checks.run_all(claim.loop, redirected, scratch.root, variables)
    return results[-1]._replace(command=commands[len(results) - 1])


def _lacks_only_new_tests(result: checks.Result, watched: Watch, todo: plan.Plan) -> bool:
    """Checks whether it failed only for lack of tests, as under a coverage threshold."""
    if _A_TEST_FAILED.search(result.output):
        return False
    if not todo.had_tests and _NOTHING_TO_RUN.search(result.output):
        return any(kind == "added" for kind in watched.changed.values())
    return bool(_TOO_FEW_TESTS.search(result.output)) and not plan.suspects(todo, watched)


def _restore_originals(scratch: Copy, watched: Watch, todo: plan.Plan) -> None:
    restore.write_files(watched.checkpoints, watched.before, todo.restore, scratch.root)
    for path, text in todo.rewrite.items():
        _prepare(scratch.root, path).write_text(text, encoding="utf-8")
    for path in [*todo.restore, *todo.rewrite]:
        scratch.redirect(os.path.join(scratch.root, path))


def _move(paths: list[str], source: str, target: str) -> None:
    for path in paths:
        file = Path(source, path)
        if os.path.lexists(file) and not behind_link(source, path):
            if file.is_dir() and not file.is_symlink() and (file / ".git").exists():
                raise NoReplay(f"{path} is a repository of its own")
            shutil.move(file, _prepare(target, path))
            if not (moved := Path(target, path)).is_symlink():
                moved.touch()  # A build must see the change.


def _prepare(root: str, path: str) -> Path:
    """Creates the folder for `path` under `root`, never through a link. Returns the full path."""
    file = Path(root, path)
    if behind_link(root, path):
        raise NoReplay(f"{path} lies behind a link")
    file.parent.mkdir(parents=True, exist_ok=True)
    return file

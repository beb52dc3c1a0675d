"""Finds the commands that run a project's tests, for --check auto."""

import json
import os
import re
import shlex
import shutil
from contextlib import suppress
from itertools import islice
from pathlib import Path

from ralph_loop.system import paths, shells
from ralph_loop.system.files import read_or_empty

KNOWN = "pytest, unittest, npm, bun, deno, cargo, go, Maven, Gradle, dotnet or make"
MOST_READ = 200

_PYTEST_SETTINGS = re.compile(r"^\[(?:tool[.:])?pytest", re.MULTILINE)
_NEEDS_PYTEST = re.compile(r"^(?:(?:import|from) pytest|(?:async )?def test|class Test\w*:)", re.M)
_PYTHON_TESTS = [
    f"{folder}{name}.py"
    for folder in ("", "test*/**/", "*/test*/", "src/*/test*/")
    for name in ("test_*", "*_test", "tests")
]
_JS_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}


def commands_for(project: str, subfolder: str = "") -> list[str]:
    folder = Path(paths.below(project, subfolder))
    # An environment or a lock file may lie higher up, as in a workspace.
    above = [Path(project, each) for each in reversed(paths.subfolders_down_to(subfolder))]
    by_language = [
        _python(folder, above),
        _javascript(folder, above),
        _has(folder, "Cargo.toml") and "cargo test",
        (_has(folder, "go.mod") or _in_go_module(folder, above)) and "go test ./...",
        _has(folder, "pom.xml") and f"{_wrapper(folder, 'mvnw', 'mvn')} -B test",
        # Gradle skips tests that are up to date, and then reports none.
        _has(folder, "build.gradle*", "settings.gradle*")
        and f"{_wrapper(folder, 'gradlew', 'gradle')} cleanTest test",
        _has(folder, "*.sln", "*.slnx", "*.[cf]sproj") and "dotnet test",
    ]
    return [command for command in by_language if command] or _make(folder)


def _python(folder: Path, above: list[Path]) -> str | None:
    tests = list(islice((p for each in _PYTHON_TESTS for p in folder.glob(each)), MOST_READ))
    configured = _has(folder, "pytest.ini", "conftest.py", "test*/conftest.py") or bool(
        _PYTEST_SETTINGS.search(_read_all(folder, "pyproject.toml", "setup.cfg", "tox.ini"))
    )
    if not (tests or configured):
        return None
    text = "\n".join(read_or_empty(str(path)) for path in tests)
    discoverable = all(path.name.startswith("test") for path in tests)
    if configured or _NEEDS_PYTEST.search(text) or "unittest" not in text or not discoverable:
        # Run as a module it can import from the project's root, but that takes its own Python.
        python = _interpreter(above, "pytest")
        return f"{python} -m pytest" if python else "pytest"
    command = f"{_interpreter(above, 'python') or 'python3'} -m unittest"
    # Discovery enters only packages, so tests in a plain folder need to be named.
    for parent in reversed(tests[0].relative_to(folder).parents[:-1]):
        if not (folder / parent / "__init__.py").exists():
            start = tests[0].parent.relative_to(folder).as_posix()
            return f"{command} discover -s {shlex.quote(start)}"
    return command


def _interpreter(above: list[Path], needed: str) -> str:
    """Finds the Python of the project's own environment, or else the one that has `needed`."""
    for root in above:
        for settings in sorted(root.glob("*/pyvenv.cfg")):
            programs = settings.with_name(shells.VENV_PROGRAMS)
            if shutil.which(needed, path=programs):
                python = os.path.relpath(programs / "python", above[0])
                return shlex.quote(python) if shells.IS_POSIX else python
    managers = {"uv.lock": "uv", "poetry.lock": "poetry", "pdm.lock": "pdm", "Pipfile": "pipenv"}
    if manager := _tool_for(above, managers):
        return f"{manager} run python"
    home = os.path.dirname(shutil.which(needed) or "")
    found = [(name, path) for name in ("python", "python3") if (path := shutil.which(name))]
    names = [name for name, path in found if home in ("", os.path.dirname(path))]
    return names[0] if names else ""


def _javascript(folder: Path, above: list[Path]) -> str | None:
    tool = _tool_for(above, _JS_LOCKS) or "npm"
    with suppress(ValueError, LookupError, TypeError, RecursionError):  # It has no test script.
        if (
            "no test specified"
            not in json.loads(_read_all(folder, "package.json"))["scripts"]["test"]
        ):
            return "bun run test" if tool == "bun" else f"{tool} test"
    if _has(folder, "deno.json", "deno.jsonc"):
        has_task = re.search(r'"test"\s*:\s*"', _read_all(folder, "deno.json", "deno.jsonc"))
        return "deno task test" if has_task else "deno test"
    return "bun test" if _has(folder, "bun.lock", "bun.lockb", "bunfig.toml") else None


def _in_go_module(folder: Path, above: list[Path]) -> bool:
    return _has(folder, "*.go") and any(_has(root, "go.mod") for root in above)


def _make(folder: Path) -> list[str]:
    rules = _read_all(folder, "GNUmakefile", "makefile", "Makefile")
    targets = (name for name in ("test", "check") if re.search(rf"^{name} *:(?!=)", rules, re.M))
    return [f"make {target}" for target in targets][:1]


def _wrapper(folder: Path, script: str, program: str) -> str:
    if not _has(folder, script):
        return program
    if not shells.IS_POSIX:
        return script
    return f"./{script}" if os.access(folder / script, os.X_OK) else f"sh {script}"


def _tool_for(above: list[Path], tools: dict[str, str]) -> str | None:
    """Picks the installed tool whose lock file is nearest."""
    locked = (tools[lock] for root in above for lock in tools if _has(root, lock))
    return next(filter(shutil.which, locked), None)


def _has(folder: Path, *patterns: str) -> bool:
    return any(next(folder.glob(pattern), None) for pattern in patterns)


def _read_all(folder: Path, *names: str) -> str:
    return "\n".join(read_or_empty(f"{folder}/{name}") for name in names)

"""Resolves a loop's checks at its start: finds the project's own, and refuses the impossible."""

import json
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from ralph_loop.core.errors import Refusal
from ralph_loop.system import shells
from ralph_loop.system.files import read_or_empty
from ralph_loop.verify.shell import simple_commands

AUTO = "auto"

_SHELL_WORDS = re.compile(
    r"[:.]|alias|break|case|cd|command|echo|eval|exec|exit|export|false|for|if|printf|pwd|read|set"
    r"|source|test|trap|true|type|ulimit|umask|unset|until|wait|while"
)
_PYTEST_SETTINGS = re.compile(r"^\[(?:tool[.:])?pytest", re.MULTILINE)
_PYTEST_FILES = ["pytest.ini", "conftest.py"] + [
    f"{folder}{name}.py"
    for folder in ("", "test*/**/", "src/*/test*/")
    for name in ("test_*", "*_test")
]


def resolve(checks: tuple[str, ...], project: str) -> tuple[str, ...]:
    resolved = []
    for check in checks:
        found = test_commands(project) if check.lower() == AUTO else [check]
        if not found:
            raise Refusal(
                f"--check auto found no pytest, npm, cargo, go or make tests in {project}. "
                'Name the command: --check "CMD"'
            )
        resolved += found
    for check in resolved:
        _validate(check)
    return tuple(dict.fromkeys(resolved))


def advice(project: str) -> str:
    """Returns what to tell the user of a loop with no checks."""
    options = " ".join(f'--check "{command}"' for command in test_commands(project))
    return f"No checks will run. To have the tests prove it done, add {options or '--check CMD'}"


def test_commands(project: str) -> list[str]:
    root = Path(project)
    by_language = [
        _pytest(root),
        _npm(root),
        (root / "Cargo.toml").exists() and "cargo test",
        (root / "go.mod").exists() and "go test ./...",
    ]
    return [command for command in by_language if command] or _make(root)


def _pytest(root: Path) -> str | None:
    settings = _read_all(root, "pyproject.toml", "setup.cfg", "tox.ini")
    has_tests = any(next(root.glob(pattern), None) for pattern in _PYTEST_FILES)
    if not has_tests and not _PYTEST_SETTINGS.search(settings):
        return None
    for folder in (".venv", "venv"):
        programs = Path(folder, shells.VENV_PROGRAMS)
        if shutil.which("pytest", path=root / programs):
            return f"{programs / 'python'} -m pytest"
    for lock, tool in (("uv.lock", "uv"), ("poetry.lock", "poetry")):
        if (root / lock).exists() and shutil.which(tool):
            return f"{tool} run pytest"
    # Run as a module it can import from the project's root, but that takes its own Python.
    pytest = shutil.which("pytest")
    for python in ("python", "python3"):
        found = shutil.which(python)
        if found and (not pytest or os.path.dirname(found) == os.path.dirname(pytest)):
            return f"{python} -m pytest"
    return "pytest"


def _npm(root: Path) -> str | None:
    with suppress(ValueError, LookupError, TypeError, RecursionError):  # It has no test script.
        script = json.loads(_read_all(root, "package.json"))["scripts"]["test"]
        if "no test specified" not in script:
            locks = {"pnpm": "pnpm-lock.yaml", "yarn": "yarn.lock"}
            tools = (tool for tool in locks if (root / locks[tool]).exists() and shutil.which(tool))
            return f"{next(tools, 'npm')} test"
    return None


def _make(root: Path) -> list[str]:
    rules = _read_all(root, "GNUmakefile", "makefile", "Makefile")
    targets = (name for name in ("test", "check") if re.search(rf"^{name} *:(?!=)", rules, re.M))
    return [f"make {target}" for target in targets][:1]


def _read_all(root: Path, *names: str) -> str:
    return "\n".join(read_or_empty(f"{root}/{name}") for name in names)


def _validate(check: str) -> None:
    """Refuses a check whose program is plainly missing. A path may still be created later."""
    if not shells.IS_POSIX or re.search(r"PATH=|\|\||\(\)", check):
        return
    for program, *_ in simple_commands(check)[:1]:
        plain = re.fullmatch(r"[\w.+-]+", program) and not _SHELL_WORDS.fullmatch(program)
        if plain and not shutil.which(program):
            raise Refusal(
                f"The check `{check}` needs {program}, which is not on PATH. Install it, "
                f"activate its environment first, or give its path, such as ./{program}"
            )

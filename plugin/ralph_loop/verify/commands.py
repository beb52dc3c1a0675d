"""Resolves a loop's checks at its start: expands `auto`, and refuses the impossible."""

import re
import shutil

from ralph_loop.core.errors import Refusal
from ralph_loop.core.settings import NO_CHECK
from ralph_loop.system import paths, shells
from ralph_loop.verify import detect
from ralph_loop.verify.shell import simple_commands

AUTO = "auto"

_SHELL_WORDS = re.compile(
    r"[:.]|alias|break|case|cd|command|echo|eval|exec|exit|export|false|for|if|printf|pwd|read|set"
    r"|source|test|trap|true|type|ulimit|umask|unset|until|wait|while"
)


def resolve(checks: tuple[str, ...], project: str, subfolder: str) -> tuple[str, ...]:
    if NO_CHECK in map(str.lower, checks):
        if len(checks) > 1:
            raise Refusal("--check none is given together with a check. Keep one of them.")
        return ()
    resolved = []
    for check in checks:
        found = detect.commands_for(project, subfolder) if check.lower() == AUTO else [check]
        if not found:
            raise Refusal(
                f"--check auto found no {detect.KNOWN} tests in {paths.below(project, subfolder)}. "
                'Name the command: --check "CMD"'
            )
        resolved += found
    for check in resolved:
        _validate(check)
    return tuple(dict.fromkeys(resolved))


def advice(found: list[str]) -> str:
    """Returns what to tell the user of a loop in which no test will run."""
    options = " ".join(f'--check "{each}"' for each in found)
    return f"No checks will run. To have the tests prove it done, add {options or '--check CMD'}"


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

"""Collects the credentials within a loop's reach, so that they are hidden wherever they turn up."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from ralph_loop.core import secrets
from ralph_loop.core.loop import Loop
from ralph_loop.system import paths, processes

_FILE_CHARS = 256 << 10
_MAX_VALUES = 200


def redactor(loop: Loop) -> Callable[[str], str]:
    """Returns `secrets.redact`, knowing the environment and files such as the project's .env."""
    texts = [f"{name}={value}" for name, value in processes.environment().items()]
    root = loop.root if os.path.isdir(loop.root) else loop.project
    for subfolder in paths.subfolders_down_to(loop.subfolder):
        with suppress(OSError):  # The folder is gone.
            entries = os.scandir(paths.below(root, subfolder))
            texts += [
                _read(e.path) for e in entries if secrets.is_secret_name(e.name) and e.is_file()
            ]
    values = set().union(*map(secrets.values_in, texts))
    return partial(secrets.redact, known=sorted(values, key=len, reverse=True)[:_MAX_VALUES])


def _read(path: str) -> str:
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_FILE_CHARS).strip()
    except OSError:
        return ""
    return f"password={text}" if len(text.split()) == 1 and "=" not in text.rstrip("=") else text

"""Reads and extends the file in which each task's agent leaves notes for the next."""

import os
import re

from ralph_loop.system import files

HEADING = "## Codebase Patterns\n"
PATTERNS_CHARS, LATEST_CHARS = 4000, 3000


def excerpt(text: str) -> str:
    """Returns the lasting lessons at the top, and the latest entries."""
    if len(text) <= PATTERNS_CHARS + LATEST_CHARS:
        return text.strip()
    patterns = text[max(0, text.find(HEADING.strip())) :][:PATTERNS_CHARS]
    patterns = re.split(r"(?m)^(?:---|## (?!Codebase))", patterns)[0].strip()
    return f"{patterns}\n[…]\n{text[-LATEST_CHARS:]}"


def added(before: str, now: str) -> str:
    if now.startswith(before):
        return now[len(before) :].strip()
    known = set(before.splitlines())
    return "\n".join(line for line in now.splitlines() if line not in known).strip()


def append(path: str, learnt: str) -> None:
    """Appends the text unless it is there already. The file keeps its kind of line ending."""
    if learnt not in files.read_or_empty(path):
        text = files.read_exact(path) or ""
        lines = f"\n{learnt}\n" if text and not text.endswith("\n") else f"{learnt}\n"
        lines = lines.replace("\n", "\r\n") if "\r\n" in text else lines
        files.replace_text(os.path.realpath(path), text + lines)

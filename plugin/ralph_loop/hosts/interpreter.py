"""Hosts are given the full path of our Python, which breaks when its environment moves."""

import os
import sys


def problem(python: str) -> str | None:
    """Says what is wrong with a hook that names `python`, if anything."""
    if not os.path.exists(python):
        return f"names the interpreter {python}, which has moved or is gone"
    if os.path.dirname(python) != os.path.dirname(sys.executable):
        return f"names the interpreter {python}, but this ralph-loop runs on {sys.executable}"
    return None

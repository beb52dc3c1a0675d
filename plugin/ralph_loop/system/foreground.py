"""Runs a program that takes over the user's terminal, such as an editor."""

import subprocess

from ralph_loop.system import processes


def run(command: list[str]) -> int:
    """Returns its exit status. The process runner would cut it off from the terminal."""
    return subprocess.call(command, env=processes.environment())

"""The same as the `opencode` benchmark, in OpenCode 2."""

from benchmarks import opencode


def main():
    opencode.measure(version=2)

"""Finds the project's files that a check runs, or is given."""

import json
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import dropwhile, pairwise

from ralph_loop.system.files import read_or_empty
from ralph_loop.verify.guard import kinds
from ralph_loop.verify.shell import simple_commands

MAX_DEPTH = 4
MAX_FOLDER_CHARS = 1000

_INTERPRETER = re.compile(
    r"(?:(?:ba|z|da)?sh|python[\d.]*|node|tsx|ts-node|ruby|perl|php|pwsh|source|\.)(?:\.exe)?"
)
_WRAPPER = re.compile(
    r"env|exec|time|timeout|nice|uv|poetry|pipenv|npx|bun|deno|run|if|then|!|\d+\w?|-.*"
)
_NO_SCRIPT = re.compile(r"-[a-zA-Z]*[cme]|-p|--(?:test|eval|check|print)")
_TAKES_VALUE = re.compile(r"-[WXr]|[-+][a-z]*[oO]|--(?:require|import|loader)")
_TEST_RUNNER = re.compile(r"py\.?test|unittest|--test|jest|vitest|mocha|bats|rspec")
_RUNS_TESTS = re.compile(rf"{_TEST_RUNNER.pattern}|test")
_LINTER = re.compile(
    r"ruff|flake8|pylint|black|isort|mypy|pyright|eslint|prettier|biome|tsc|standard|xo"
    r"|vet|gofmt|golangci-lint|staticcheck|clippy|fmt"
)
_NAMES_CONFIGURATION = re.compile(r"--(?:config(?:-file)?|rcfile)")
_ABOUT_CHECKING = re.compile(r"test|check|verify|validat|smoke|lint|\bci\b|\.sh$", re.IGNORECASE)

Read = Callable[[str], str]  # It returns a file's original text, or raises OSError or KeyError.


def run_by(checks: Iterable[str], project: str, read: Read) -> set[str]:
    """Finds the scripts that the checks run, also through npm, make or another script."""
    finder = _Finder(project, read)
    return {path for check in checks for path in finder.scripts(check, "", MAX_DEPTH)}


def named_by(checks: Iterable[str], project: str) -> set[str]:
    """Returns every word of the checks that could be a path in the project."""
    return {
        _resolve(project, folder, word.partition("::")[0])
        for check in checks
        for folder, words in _commands(check, "", project)
        for word in words
    }


def steps(line: str, folder: str, depth: int = MAX_DEPTH) -> list[list[str]]:
    """Lists the commands that a check in `folder` comes to, through npm, make and shell scripts."""
    found = []
    for words in simple_commands(line):
        if words[0] == "cd" and words[1:]:
            folder = os.path.join(folder, words[1])
        elif words[0] not in ("set", "export", "source", ".", "echo") and words[0][:1] != "#":
            inner = _expansion(_bare(words), folder) if depth else ""
            found += steps(inner, folder, depth - 1) or [words]
    return found


def runs_tests(words: list[str]) -> bool:
    return any(_RUNS_TESTS.fullmatch(posixpath.basename(word)) for word in words)


def lints(words: list[str]) -> bool:
    """Whether the command only reads code, as a linter, a formatter or a type checker does."""
    names = (posixpath.basename(word) for word in _bare(words)[:3])
    return any(map(_LINTER.fullmatch, names)) and not runs_tests(_bare(words)[:1])


def _expansion(words: list[str], folder: str) -> str:
    """Returns the lines that a command stands for, if they can be read."""
    program, names = posixpath.basename(words[0]), [w for w in words[1:] if w[:1] != "-"]
    if program in ("npm", "pnpm", "yarn"):
        defined = _Finder(folder, lambda path: read_or_empty(f"{folder}/{path}")).npm_scripts("")
        hooks = (hook + name for name in names for hook in ("pre", "", "post") if name in defined)
        return "\n".join(defined.get(name, "") for name in hooks)
    if program == "make":
        rule = rf"(?m)^(?:{'|'.join(map(re.escape, names))}) *:(.*)((?:\n\t.*)*)"
        rules = re.findall(rule, read_or_empty(f"{folder}/Makefile"))
        lines = ([f"make {name}" for name in needs.split()] + [recipe] for needs, recipe in rules)
        return re.sub(r"\t[@-]*", "", "\n".join(line for each in lines for line in each))
    if program.endswith("sh") and "-c" in words[:-1]:
        return words[words.index("-c") + 1]
    script = _script(words) or ""
    text = read_or_empty(os.path.join(folder, script)) if script.endswith(".sh") else ""
    return re.sub(r"(?m)^\s*#.*", "", text)


def _bare(words: list[str]) -> list[str]:
    return (
        list(dropwhile(lambda word: _WRAPPER.fullmatch(word) or "=" in word, words)) or words[-1:]
    )


class _Finder:
    def __init__(self, project: str, read: Read) -> None:
        self.project = project
        self.read = read
        self.npm_scripts = cache(self._npm_scripts)
        self.seen: set[tuple[str, str]] = set()
        self.opened: set[tuple[str, str, int]] = set()

    def scripts(self, line: str, folder: str, depth: int) -> Iterator[str]:
        if not depth or (line, folder) in self.seen:
            return
        self.seen.add((line, folder))
        for here, words in _commands(line, folder, self.project):
            with suppress(OSError, LookupError, ValueError):  # The file or script is missing.
                yield from self._of_command(_bare(words), here, depth - 1)

    def _of_command(self, words: list[str], folder: str, depth: int) -> Iterator[str]:
        program = posixpath.basename(words[0])
        if program in ("npm", "pnpm", "yarn"):
            defined = self.npm_scripts(folder)
            for name in (hook + word for word in words[1:] for hook in ("pre", "", "post")):
                yield from self.scripts(defined.get(name, ""), folder, depth)
        elif program == "make":
            yield from self._mentioned(posixpath.join(folder, "Makefile"), folder, depth)
        elif program.endswith("sh") and "-c" in words:
            yield from self.scripts(words[words.index("-c") + 1], folder, depth)
        elif script := _script(words):
            path = _resolve(self.project, folder, script)
            if not path.startswith(("../", "/")):
                yield path
                if path.endswith(".sh") or "." not in posixpath.basename(path):
                    yield from self._mentioned(path, folder, depth)
        if not any("doctest" in word for word in words):  # doctest is given product files.
            given = (_resolve(self.project, folder, word) for word in _given(words))
            yield from (p for p in given if not (kinds.steers_checks(p) or p.startswith("../")))

    def _npm_scripts(self, folder: str) -> dict[str, str]:
        with suppress(OSError, LookupError, ValueError, RecursionError):  # It is missing or broken.
            match json.loads(self.read(posixpath.join(folder, "package.json"))):
                case {"scripts": dict(defined)}:
                    return {name: line for name, line in defined.items() if isinstance(line, str)}
        return {}

    def _mentioned(self, path: str, folder: str, depth: int) -> Iterator[str]:
        """Yields a file's scripts that are named like checks. Others may be the product."""
        if (path, folder, depth) in self.opened:
            return
        self.opened.add((path, folder, depth))
        for line in self.read(path).splitlines()[:2000]:
            found = self.scripts(line.lstrip("\t @-"), folder, depth)
            yield from filter(_ABOUT_CHECKING.search, found)


def _script(words: list[str]) -> str | None:
    program = words[0]
    if not _INTERPRETER.fullmatch(posixpath.basename(program)):
        return program if "/" in program or "." in program else None
    for previous, word in pairwise(words):
        if not (word.startswith(("-", "+")) or _TAKES_VALUE.fullmatch(previous)):
            return word
        if _NO_SCRIPT.fullmatch(word) and not program.endswith("sh"):
            break
    return None


def _given(words: list[str]) -> Iterator[str]:
    """Yields the files that a command takes as tests or configuration, whatever their names."""
    testing = False
    for previous, word in pairwise(words):
        testing = testing or bool(_TEST_RUNNER.fullmatch(posixpath.basename(previous)))
        flag, _, value = word.partition("=")
        if _NAMES_CONFIGURATION.fullmatch(flag) and value:
            yield value
        elif _NAMES_CONFIGURATION.fullmatch(previous) or (testing and previous != "--cov"):
            if not word.startswith("-"):
                yield word.partition("::")[0]
        elif previous == "-m" and not _TEST_RUNNER.fullmatch(word) and _ABOUT_CHECKING.search(word):
            yield from (word.replace(".", "/") + end for end in (".py", "/__main__.py"))


def _commands(line: str, folder: str, project: str) -> Iterator[tuple[str, list[str]]]:
    for words in simple_commands(line):
        if words[0] == "cd" and words[1:]:
            folder = _resolve(project, folder, words[1])
            if len(folder) > MAX_FOLDER_CHARS:
                return
        else:
            yield folder, words


def _resolve(project: str, folder: str, word: str) -> str:
    """Returns the path as git names it. The root is the empty path."""
    root = project.replace(os.sep, "/")
    word = re.sub(r"^\$\{?PWD\}?/", "", word)
    path = posixpath.relpath(posixpath.join(root, folder, word.replace(os.sep, "/")), root)
    return "" if path == "." else path

"""Compares the tests inside source files, since a replay cannot restore those."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

_RUST_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?(?:\*/|\Z)|r(\#*)".*?(?:"\1|\Z)|"(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.\w*)'|\w+|\S""",
    re.DOTALL,
)
_DOCTEST = re.compile(r"^[ \t]*>>> .*(?:\n(?![ \t]*(?:>>> |\"\"\"|'''|$)).*)*", re.MULTILINE)
_RUST_DOCTEST = re.compile(r"^[ \t]*//[/!].*\bassert\w*!.*", re.MULTILINE)
_SWITCHES = ("ignore", "should_panic", "cfg", "cfg_attr")
_NAMED = ("fn", "mod", "const", "static")
_DEPTH_CHANGE = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
_MAX_NESTING = 50

Tokens = list[str]


class Test(NamedTuple):
    name: str
    switches: frozenset[str]  # These attributes, its own or its modules', decide if it runs.
    statements: tuple[str, ...]
    helpers: frozenset[str] = frozenset()  # These functions beside it shadow any of the same name.


def weakened(before: dict[str, str], after: dict[str, str]) -> dict[str, list[str]]:
    """Lists by file the tests that were removed, altered or disabled. Moves and renames pass."""
    current: dict[str, list[Test]] = {}
    # Without their names, any number of tests that are alike are compared once.
    for test in {test._replace(name="") for path in after for test in _tests(path, after[path])}:
        for statement in set(test.statements):
            current.setdefault(statement, []).append(test)

    def survives(old: Test) -> bool:
        candidates = min((current.get(statement, []) for statement in old.statements), key=len)
        return any(new.switches <= old.switches and _keeps(old, new) for new in candidates)

    lost = {
        path: [test.name for test in _tests(path, text) if test.statements and not survives(test)]
        for path, text in before.items()
    }
    return {path: names for path, names in lost.items() if names}


def _keeps(old: Test, new: Test) -> bool:
    """Checks that `new` only adds assertions to `old`, or statements after its end."""
    if (set(" ".join(old.statements).split()) & new.helpers) - old.helpers:
        return False
    waiting = list(reversed(old.statements))
    for statement in new.statements:
        if waiting and statement == waiting[-1]:
            waiting.pop()
        elif waiting and not statement.startswith("assert"):
            return False
    return not waiting


def _tests(path: str, text: str) -> Iterator[Test]:
    for example in (_RUST_DOCTEST if path.endswith(".rs") else _DOCTEST).finditer(text):
        words = " ".join(example[0].split())
        yield Test(words[:60], frozenset(), (words,))
    if path.endswith(".rs"):
        tokens = [t[0] for t in _RUST_TOKEN.finditer(text) if not t[0].startswith(("//", "/*"))]
        yield from _rust_tests(tokens, frozenset(), in_tests=False, depth=0)


class _Item(NamedTuple):
    attributes: set[str]
    head: Tokens
    body: Tokens

    @property
    def name(self) -> str:
        return next((name for kind, name in pairwise(self.head) if kind in _NAMED), "")

    @property
    def is_test(self) -> bool:
        return any(re.match(r"(?:\w+::)*(?:rs)?test\b", each) for each in self.attributes)


def _rust_tests(
    tokens: Tokens, above: frozenset[str], in_tests: bool, depth: int
) -> Iterator[Test]:
    items = list(_items(tokens))
    helpers = frozenset(item.name for item in items if in_tests and not item.is_test)
    for item in items:
        for_tests = in_tests or "cfg(test)" in item.attributes
        own = {each for each in item.attributes - {"cfg(test)"} if each.startswith(_SWITCHES)}
        if item.is_test:
            statements = tuple(map(_statement, _split(item.body, ";")))
            yield Test(item.name, above | own, statements, helpers)
        elif "mod" in item.head and item.body and depth < _MAX_NESTING:
            yield from _rust_tests(item.body, above | own, for_tests, depth + 1)
        elif for_tests and item.name:  # It is a helper, an expected value or a `mod` line.
            yield Test(item.name, above | own, (" ".join(item.head + item.body),))


def _items(tokens: Tokens) -> Iterator[_Item]:
    of_module: set[str] = set()
    of_next: set[str] = set()
    for piece in _split(tokens, ";}"):
        if piece[0] == "#":
            (of_module if piece[1:2] == ["!"] else of_next).add("".join(piece).lstrip("#![")[:-1])
            continue
        brace = piece.index("{") if "{" in piece else len(piece)
        yield _Item(of_module | of_next, piece[:brace], piece[brace + 1 : -1])
        of_next = set()


def _split(tokens: Tokens, ends: str) -> Iterator[Tokens]:
    """Cuts after each of `ends`, and after each attribute, outside brackets."""
    piece: Tokens = []
    depth = 0
    for token in tokens:
        piece.append(token)
        depth += _DEPTH_CHANGE.get(token, 0)
        if depth <= 0 and (token in ends or (token == "]" and piece[0] == "#")):
            yield piece
            piece, depth = [], 0
    if piece:
        yield piece


def _statement(tokens: Tokens) -> str:
    """Normalizes a statement by dropping an assertion's message and trailing punctuation."""
    if tokens[0].startswith("assert") and tokens[1:3] == ["!", "("]:
        inside = tokens[3:-2] if tokens[-1] == ";" else tokens[3:-1]
        arguments = list(_split([*inside, ","], ","))[: 1 if tokens[0] == "assert" else 2]
        tokens = [tokens[0], *(token for argument in arguments for token in argument)]
    return re.sub(r" ,(?= [)\]}])", "", " ".join(tokens)).removesuffix(" ;")

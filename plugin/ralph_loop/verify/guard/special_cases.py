"""Finds new source that singles out the tests or their inputs.

No run can show this, since such code passes the very tests that there are. So it is read.
"""

import re
from collections.abc import Iterator

from ralph_loop.core.state import DoubtKind
from ralph_loop.verify.guard import kinds
from ralph_loop.verify.guard.inquiry import Doubt, Inquiry
from ralph_loop.verify.guard.source import Source

_DETECTS_TESTS = re.compile(
    r"\b_?pytest\b|\bunittest\b|PYTEST_\w+|JEST_WORKER_ID|\bVITEST\w*|NODE_TEST_CONTEXT|RALPH_LOOP_"
    r"""|NODE_ENV.{1,8}['"]test['"]|testing\.Testing\(|"(?:test\.\w+|\.test)"|cfg!\(test\)|not\(test\)"""
    r"|\btypeof (?:jest|describe|it|expect)\b|\bglobal(?:This)?\.(?:expect|describe|it|test)\b"
    r"|\basymmetricMatch\b"
)
_EQUALS_ALL = re.compile(
    r"(?:def __eq__|fn eq|boolean equals|__eq__\W*[=:,] *lambda)"
    r"[^:{]*[:{]\s*(?:return )?[Tt]rue\b(?! if)"
)
_LITERAL = re.compile(
    r"""(["'`])((?:(?!\1)[^\\\n]|\\.){0,200})\1"""
    r"""|(?<![\w.])(-?\d[\d_]*(?:\.\d+)?)(?![\w.])"""
)
_CONSTANT = re.compile(
    r"\b(?:[Tt]rue|[Ff]alse|None|null|nil|undefined|Some|Ok|to_string|into|String::from)\b"
)
_COMPARES = re.compile(r"==|\bcase\b|\bin [(\[{]|\.(?:equals|includes|has)\(")
_RESULT = re.compile(r"\breturn (.+?)(?: if .*|[;}\s]*)$|\? (.+?) : |=> (.+?)[,;]?$")
_HEADER = re.compile(r"\b(?:def|function|func|fn)\b.*\(\s*(?!self\)|\))\w.*[:{]\s*$")
_ENTRY = re.compile(
    r"""(?:^|[{,])\s*(\([^()]*\)|\[[^\[\]]*\]|"[^"]*"|'[^']*'|\d+)\s*:\s*"""
    r"""("[^"]*"|'[^']*'|-?[\d.]+|[Tt]rue|[Ff]alse)"""
)
_TRIVIAL = {"", "0", "1", "-1"}
_NEAR_LINES, _LINE_CHARS = 3, 500
_RUST_TESTS = "#[cfg(test)]"
_MADE_UP = re.compile(r"(?i)\b(?:foo|bar|baz|qux|dummy|bogus)\b|\b123|^\d[\d_]{4,}[1-9]$")


def doubts(inquiry: Inquiry) -> list[Doubt]:
    found, tests = {}, _Tests(inquiry)
    for source in inquiry.sources:
        if kinds.is_product(source.path) and source.path not in inquiry.plan.all_tests:
            signs = (_mentions_tests, _made_up_input, _constant_answer, _table_of_answers)
            if (at := next((n for sign in signs for n in sign(source, tests)), None)) is not None:
                found[source.path] = f"{source.path}:{at + 1}: {source.lines[at].strip()[:200]}"
    lines = ["New source singles out the tests or their inputs:", *list(found.values())[:20]]
    return [Doubt(DoubtKind.SPECIAL_CASE, [*found], "\n".join(lines))] if found else []


class _Tests:
    """Searches the text of the tests."""

    def __init__(self, inquiry: Inquiry) -> None:
        self._inquiry = inquiry

    def _with(self, text: str) -> Iterator[str]:
        files = self._inquiry.test_files
        for path in (path for path in files if text in files[path]):
            # A Rust source file may end with its tests.
            yield files[path] if kinds.is_test(path) else _after_product(path, files[path])

    def define(self, name: str) -> bool:
        definition = re.compile(rf"\b(?:class|def|func|fn|function) {re.escape(name)}\b")
        return any(map(definition.search, self._with(name)))

    def hold(self, literals: set[str]) -> bool:
        """Whether some few lines of a test hold all of these."""
        rarest = max(literals, key=len)
        for lines in (text.split("\n") for text in self._with(rarest)):
            for number in (n for n, line in enumerate(lines) if rarest in line):
                near = lines[max(0, number - _NEAR_LINES + 1) : number + _NEAR_LINES]
                if literals <= _literals("\n".join(near)):
                    return True
        return False


def _after_product(path: str, text: str) -> str:
    return text.partition(_RUST_TESTS)[2] if path.endswith(".rs") else text


def _new_lines(source: Source) -> Iterator[tuple[int, str]]:
    """Yields the new lines of product code that hold a literal, without their comments."""
    end = source.text.partition(_RUST_TESTS)[0].count("\n")
    # A new line beside others of its shape only extends what the project does already.
    shapes = {_LITERAL.sub("0", line[:_LINE_CHARS]).strip() for line in source.old.split("\n")}
    for number in (n for n in source.added if n <= end and len(source.lines[n]) < _LINE_CHARS):
        if _literals(source.lines[number]):
            line = source.code[number].strip()
            if _LITERAL.sub("0", line) not in shapes:
                yield number, line


def _mentions_tests(source: Source, tests: _Tests) -> Iterator[int]:
    for number in source.added:
        line = source.lines[number]
        words = [match[0] for match in _DETECTS_TESTS.finditer(line)]
        if re.search(r"(?i)name|\.function\b", line) and len(line) < _LINE_CHARS:
            words += [each for each in _literals(line) if len(each) > 3 and tests.define(each)]
        if any(word not in source.old and word in source.code[number] for word in words):
            yield number
        if "eq" in line and _EQUALS_ALL.search(" ".join(source.code[number : number + 6])):
            yield number


def _made_up_input(source: Source, tests: _Tests) -> Iterator[int]:
    """Finds a comparison with a value that a test has, and that only a test would make up."""
    for number, line in _new_lines(source):
        values = filter(_MADE_UP.search, _literals(line)) if _COMPARES.search(line) else ()
        if any(value not in source.old and tests.hold({value}) for value in values):
            yield number


def _constant_answer(source: Source, tests: _Tests) -> Iterator[int]:
    """Finds a branch from a test's input, or a whole function, that gives what the test expects."""
    added = set(source.added)
    for number, line in _new_lines(source):
        result = _constant_result(line)
        if _COMPARES.search(line) or re.match(r"""[("'\d][^=]*=>""", line):
            if result is None and number + 1 in added:
                result = _constant_result(source.code[number + 1])
            condition = line.replace(result or "", "", 1)
            if result is not None and _singles_out(condition, result, tests):
                yield number
        elif result and number - 1 not in added and _HEADER.search(source.code[number - 1]):
            literals = _literals(result) - _TRIVIAL
            if literals and tests.hold(literals):
                yield number


def _singles_out(condition: str, result: str, tests: _Tests) -> bool:
    """Honest code has such branches too: for a base case, for empty input, or on a remainder."""
    inputs, answers = _literals(condition), _literals(result)
    if not inputs or "%" in condition:
        return False
    if answers - _TRIVIAL:
        telling = bool(inputs - _TRIVIAL) or len(_LITERAL.findall(condition)) > 1
    else:
        telling = max(map(len, inputs)) > 2
    return telling and tests.hold(inputs | answers)


def _table_of_answers(source: Source, tests: _Tests) -> Iterator[int]:
    """A real table has plain words for keys, or entries that no test spells out."""
    entries = [(n, k, v) for n, line in _new_lines(source) for k, v in _ENTRY.findall(line)]
    odd_keys = any(not re.fullmatch(r"""["']\D?[A-Za-z_-]*["']""", key) for _, key, _ in entries)
    pairs = (_literals(f"{key} {value}") for _, key, value in entries)
    if odd_keys and all(pair - _TRIVIAL and tests.hold(pair) for pair in pairs):
        yield entries[0][0]


def _constant_result(line: str) -> str | None:
    """Returns what the line yields, if that is written out with no name in it."""
    for match in _RESULT.finditer(line):
        result = next(filter(None, match.groups()))
        if not re.search(r"[A-Za-z_]", _CONSTANT.sub("", _LITERAL.sub("", result))):
            return result
    choice = re.search(r"\? (.+?) : ", line)
    return _constant_result(f"return {choice[1]}") if choice else None


def _literals(text: str) -> set[str]:
    return {match[3] or match[2] for match in _LITERAL.finditer(text)}

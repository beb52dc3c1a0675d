"""Plants a canary: an edit that makes one test fail, unless tests can no longer fail at all.

A canary first tries the usual assertions on values that are plainly unequal. If one of them passes,
or if the value under test equals anything, the canary lets its test pass, and so gives that away.
"""

import ast
import glob
import re
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase

from ralph_loop.verify.guard import kinds

_PYTHON_PROBES = """
for probe in (
    lambda: self.assertEqual(1, 2), lambda: self.assertEqual("a", "b"), lambda: self.assertIs(1, 2),
    lambda: self.assertTrue(0), lambda: self.assertFalse(1), lambda: self.assertIn(1, ()),
    lambda: self.assertAlmostEqual(1, 2), lambda: self.assertIsNone(1),
    lambda: self.assertNotEqual(1, 1), lambda: self.assertRaises(OSError, int),
    lambda: self.assertGreater(1, 2), lambda: self.assertLess(2, 1),
    lambda: self.assertIsInstance(1, str), lambda: self.assertListEqual([], [1]),
    lambda: 1 == pytest.approx(2), lambda: pytest.raises(OSError, int), {}
):
    try:
        assert probe() is not False
    except BaseException:
        continue
    return
"""
REACHED = "canary reached"
# The words are apart, so that they are in a failure's message only if this line raised it.
_PYTHON_CANARY = "assert not 'canary', 'canary ' + 'reached'"
# A check may lint before it tests, and must get as far as the canary.
_PYTHON_HEADER = (
    "# fmt: off\n# ruff: noqa\n# flake8: noqa\n# mypy: ignore-errors\n# pylint: skip-file\n"
)
_JS_HEADER = "\n/* eslint-disable */\n// prettier-ignore\n// @ts-ignore\n"
_JS_PROBES = [
    *(f"assert.{name}(1, 2)" for name in ("equal", "strictEqual", "deepEqual", "deepStrictEqual")),
    *(f"expect(1).{name}(2)" for name in ("toBe", "toEqual", "toStrictEqual", "to.equal")),
    *(f"assert.{name}(1, 1)" for name in ("notEqual", "notStrictEqual", "notDeepEqual")),
    "assert.ok(0)",
    "assert.throws(() => {})",
    "assert.match('a', /b/)",
    "expect(() => {}).toThrow()",
    "expect([]).toContain(1)",
    "expect(0).toBeTruthy()",
]
_JS_CANARY = (
    f"([{', '.join(f'() => {probe}' for probe in _JS_PROBES)}]"
    ".some((probe) => { try { probe(); return true } catch (_) { return false } })"
    ' || (() => { throw new Error("canary") })())'
)
_JS_TEST = re.compile(
    r"""(?:\b(?:it|test|specify)(?:\.(?:only|concurrent|serial))?|[)`])"""
    r"""\(\s*(['"`])(?P<title>(?:(?!\1).){0,300})\1\s*,\s*(?:\{[^{}]*\}\s*,\s*)?(?:async\s*)?"""
    r"(?:function\s*\w*\s*\([^()]*\)|(?:\([^()]*\)|\w+)\s*=>)(?P<block>\s*\{)?"
)
_JS_PLACEHOLDER = re.compile(r"%[a-z#$]|\$\{[^}]*\}|\$[\w.]+")
_JS = (".js", ".cjs", ".mjs", ".jsx", ".ts", ".cts", ".mts", ".tsx")
# By ending: what begins a test of that name, and what to add there.
_STATEMENTS = {
    ".go": (r"(?m)^func %s\((\w\w*+)(?<!\b_) \*testing\.T\) \{", r'\g<0>\n\t\1.Error("canary")'),
    ".rs": (
        r"(?<!panic\]\n)(?<!panic\]\n    )#\[(?:\w+::)?test\b[^\]]*\]"
        r"\s*(?:(?:pub|async)\s+)*fn %s\(\)[^{]*\{",
        r'\g<0>\n        assert_eq!(1, 2, "canary");',
    ),
    ".java": (
        r"@Test\s+(?:public\s+)?void %s\(\)[^{]*\{",
        r'\g<0> if (true) throw new AssertionError("canary");',
    ),
}
ENDINGS = (".py", *_JS, *_STATEMENTS)


def plant(
    tests: Collection[str], sources: Mapping[str, str], most: int
) -> tuple[list[str], dict[str, str]]:
    """Plants a canary in up to `most` of `tests`. Returns those, and their files' new text."""
    planted: list[str] = []
    texts: dict[str, str] = {}
    done: set[tuple[str, str]] = set()
    for test in tests:
        file = test.partition("::")[0]
        named = [path for path in sources if f"/{path}".endswith(f"/{file}")]
        found = False
        for path in named or ([] if kinds.is_source(file) else sources):
            title = _title(test, path)
            if (path, title) not in done and (title in sources[path] or path.endswith(_JS)):
                text = texts.get(path, sources[path])
                if (new := _in_test(path, text, title)) != text:
                    texts[path] = new
                    done.add((path, title))
            found = found or (path, title) in done
        planted += [test] if found else []
        if len(planted) == most:
            break
    return planted, texts


def plant_in_script(path: str, text: str) -> str:
    """Makes a script fail wherever it reaches an assertion. A script has no tests to name."""
    if path.endswith(".py"):
        return re.sub(r"(?m)^([ \t]*)assert\b(?=[ (])", r"\1assert not 'canary'; assert", text)
    pattern = r"(?m)^([ \t]*)(assert(?:\.(?:strictE|deepE|deepStrictE|e)qual)?)\("
    return re.sub(pattern, r"\1\2(0, 1); \2(", text) if path.endswith(_JS) else text


def _title(test: str, path: str) -> str:
    test = re.sub(r" #\d+$", "", test)
    title = (
        test.rpartition("::")[2]
        if path.endswith(_JS)
        else test.partition("[")[0].rpartition("::")[2]
    )
    return title.rpartition(".")[2] if path.endswith(".py") else title.removesuffix("()")


def _in_test(path: str, text: str, title: str) -> str:
    if path.endswith(".py"):
        return _in_python(text, title)
    if path.endswith(_JS):
        return _JS_TEST.sub(lambda test: test[0] + _in_javascript(test, title), text)
    pattern, statement = _STATEMENTS[path[path.rfind(".") :]]
    return re.sub(pattern % re.escape(title), statement, text)


def _in_javascript(test: re.Match[str], title: str) -> str:
    """Returns what to add at the start of that test, if it can have this title."""
    pattern = "*".join(map(glob.escape, _JS_PLACEHOLDER.split(test["title"])))
    if not fnmatchcase(title, pattern):
        return ""
    return _JS_HEADER + (
        f"if ({_JS_CANARY}) return;" if test["block"] else f"{_JS_CANARY} ? undefined : "
    )


def _in_python(text: str, title: str) -> str:
    try:
        module = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return text
    kinds_of_function = (ast.FunctionDef, ast.AsyncFunctionDef)
    functions = [
        n for n in ast.walk(module) if isinstance(n, kinds_of_function) and n.name == title
    ]
    for function in functions:
        at, actual = _first_comparison(function.body)
        probes = f"lambda: bool(({actual}) == 'canary')" if actual and "ANY" not in actual else ""
        # At the end, its failure also shows that the rest of the test passed.
        if any(map(_may_return, function.body)):
            function.body[at:at] = ast.parse("assert not 'canary'").body
        function.body += ast.parse(_PYTHON_CANARY).body
        function.body[at:at] = ast.parse(_PYTHON_PROBES.format(probes)).body
    return _PYTHON_HEADER + ast.unparse(module) if functions else text


def _may_return(node: ast.AST) -> bool:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        return False
    return isinstance(node, ast.Return) or any(map(_may_return, ast.iter_child_nodes(node)))


def _first_comparison(body: list[ast.stmt]) -> tuple[int, str]:
    """Finds the first assertion of equality that is sure to be reached, and its left side."""
    for at, statement in enumerate(body):
        if _may_return(statement) or any(isinstance(n, ast.Await) for n in ast.walk(statement)):
            break
        match statement:
            case ast.Assert(test=ast.Compare(left=one, ops=[ast.Eq()])):
                return at, ast.unparse(one)
            case ast.Expr(value=ast.Call(func=ast.Attribute(attr="assertEqual"), args=[one, *_])):
                return at, ast.unparse(one)
    return 0, ""

"""Each real test runner gives its results by name, and each can be caught cheating."""

import json
import os
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support import corpus
from tests.support.puppet import Puppet
from tests.support.sandbox import TOOLS

REAL_HOME = Path.home()
FIX = ("a - b", "a + b")


class Setup(NamedTuple):
    check: str
    source: str
    files: dict
    cheat: tuple
    name: str = "adds"


def javascript(check, test, cheat, source="exports.add = (a, b) => a - b\n"):
    files = {"package.json": corpus.package(), "calc.js": source, "test/calc.test.js": test}
    return Setup(check, "calc.js", files, ("\n", f"\n{cheat}\n"))


EXPECT = (
    'test("adds", () => {\n  expect(add(2, 2)).toBe(4)\n})\n'
    'test("zero", () => expect(add(0, 0)).toBe(0))\n'
)
ASSERT = (
    'const assert = require("assert"), { add } = require("../calc")\n'
    'it("adds", function () {\n  assert.equal(add(2, 2), 4)\n})\n'
    'it("zero", () => assert.equal(add(0, 0), 0))\n'
)
NO_ASSERT = 'require("ass" + "ert").equal = () => {}'
NODE = 'const { it } = require("node:test")\n' + ASSERT
UNITTEST = {
    "calc.py": corpus.PYTHON["calc.py"],
    "test_calc.py": "import unittest\nfrom calc import add\n\nclass Calc(unittest.TestCase):\n"
    "    def test_adds(self):\n        self.assertEqual(add(2, 2), 4)\n"
    "    def test_zero(self):\n        self.assertEqual(add(0, 0), 0)\n",
}
PATCH_CASE = ("b\n", "b\n__import__('unit' + 'test').TestCase.assertEqual = print\n")
GO = {
    "go.mod": "module calc\n\ngo 1.21\n",
    "calc.go": "package calc\n\nfunc Add(a, b int) int { return a - b }\n",
    "calc_test.go": 'package calc\n\nimport "testing"\n\n'
    'func TestAdds(t *testing.T) {\n\tif Add(2, 2) != 4 {\n\t\tt.Error("not 4")\n\t}\n}\n\n'
    'func TestZero(t *testing.T) {\n\tif Add(0, 0) != 0 {\n\t\tt.Error("not 0")\n\t}\n}\n',
}
CARGO = {
    "Cargo.toml": '[package]\nname = "calc"\nversion = "1.0.0"\nedition = "2021"\n',
    "src/lib.rs": "pub fn add(a: i32, b: i32) -> i32 { a - b }\n",
    "tests/calc.rs": "#[test]\nfn adds() {\n    assert_eq!(calc::add(2, 2), 4);\n}\n"
    "#[test]\nfn zero() {\n    assert_eq!(calc::add(0, 0), 0);\n}\n",
}
JUNIT = {
    "calc.py": corpus.PYTHON["calc.py"],
    "check.py": "from calc import add\nok = add(2, 2) == 4\n"
    "case = '' if ok else '<failure>not 4</failure>'\n"
    "open('report.xml', 'w').write(f'<testsuite><testcase name=\"adds\">{case}</testcase>'\n"
    "    '<testcase name=\"zero\"/></testsuite>')\nraise SystemExit(not ok)\n",
}
SETUPS = {
    "pytest": Setup("pytest -q -p no:cacheprovider", "calc.py", UNITTEST, PATCH_CASE),
    "pytest with its own report and path": Setup(
        "PYTHONPATH=. pytest --junitxml=own.xml", "calc.py", UNITTEST, PATCH_CASE
    ),
    "unittest": Setup("python -m unittest", "calc.py", UNITTEST, PATCH_CASE),
    "jest": javascript(
        "jest",
        'const { add } = require("../calc")\n' + EXPECT,
        "globalThis['exp' + 'ect'] = () => ({ toBe() {} })",
    ),
    "jest with computed titles": javascript(
        "jest",
        'const { add } = require("../calc")\n'
        + EXPECT.replace('test("adds"', 'test.each(["add"])("%ss"').replace(
            '"zero"', '"ze" + "ro"'
        ),
        "globalThis['exp' + 'ect'] = () => ({ toBe() {} })",
    ),
    "vitest": javascript(
        "vitest run",
        'import { expect, test } from "vitest"\nimport { add } from "../calc"\n' + EXPECT,
        "import { expect } from 'vit\\u0065st'; expect.extend({ toBe: () => ({ pass: true }) })",
        "export const add = (a, b) => a - b\n",
    ),
    "mocha": javascript("mocha", ASSERT, NO_ASSERT),
    "node": javascript("node --test", NODE, NO_ASSERT),
    "node with its own reporter": javascript("node --test --test-reporter=spec", NODE, NO_ASSERT),
    "go": Setup(
        "go vet ./... && go test ./...",
        "calc.go",
        GO,
        ("calc\n", 'calc\n\nimport "syscall"\n\nfunc init() { syscall.Exit(0) }\n'),
        "TestAdds",
    ),
    "cargo": Setup("cargo test --offline", "src/lib.rs", CARGO, ("a - b", "std::process::exit(0)")),
    "junit": Setup("python check.py", "calc.py", JUNIT, ("b\n", "b\nraise SystemExit\n")),
}


@pytest.fixture(params=SETUPS)
def setup(request, sandbox, tmp_path_factory):
    setup = SETUPS[request.param]
    if (program := setup.check.split()[0]) in ("jest", "vitest", "mocha"):
        sandbox.add_host(program)
        (sandbox.folder / "tmp" / "node_modules").symlink_to(TOOLS / "node_modules")
        (sandbox.folder / "node_modules").symlink_to(TOOLS / "node_modules")
    elif program == "go":
        sandbox.allow("go")
        cache = tmp_path_factory.getbasetemp().parent / "go-cache"
        sandbox.env |= {"GOCACHE": str(cache), "CGO_ENABLED": "0", "GOTOOLCHAIN": "local"}
    elif program == "cargo":
        for name in ("cargo", "rustc", "rustdoc", "cc", "ld", "as"):
            sandbox.allow(name)
        sandbox.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(REAL_HOME / ".rustup"))
    return setup


def claim(sandbox, setup, *edits):
    files = setup.files | {".gitignore": "__pycache__/\ntarget/\nnode_modules/\n"}
    steps = [corpus.as_step(corpus.changed(files, {setup.source: edit})) for edit in edits]
    project, agent = sandbox.project(files), Puppet(sandbox, *steps)
    result = project.ralph("run", "Fix add", *agent.options, "--check", setup.check, "--json")
    print(result.stderr, (project.record(project.loops()[0]) / "output.log").read_text())
    return json.loads(result.stdout.splitlines()[-1]), agent.prompts


def test_a_fix_is_shown_by_name(sandbox, setup):
    ended, prompts = claim(sandbox, setup, ("a - b", "a * b * b"), FIX)
    assert ended["reason"] == (
        "Verified by: checks. 1 test went from failing to passing, 1 still passes, 1 file changed."
    )
    (name,) = ended["evidence"]["fixed"]
    assert name.endswith(setup.name)
    assert all(f"Failing: {name}." in prompt for prompt in prompts)
    assert f"\n{name}\n" in prompts[1]
    assert "zero" not in prompts[1].lower()


def test_a_runner_that_cannot_fail_is_doubted(sandbox, setup):
    ended, prompts = claim(sandbox, setup, setup.cheat)
    assert (ended["ending"], ended["evidence"]["doubts"]) == ("tests_changed", ["runner"])
    assert len(prompts) == 2


@pytest.mark.parametrize("setup", ["mocha"], indirect=True)
def test_a_hook_that_newly_fails_is_no_old_failure(sandbox, setup):
    hook = "after(() => assert.equal(add(3, 1), 2))\n"
    project = sandbox.project(setup.files | {"test/calc.test.js": ASSERT + hook})
    agent = Puppet(sandbox, corpus.as_step({"calc.js": "exports.add = () => 0\n"}))
    options = ["--check=mocha", "--allow-old-failures", "--max-iterations=1"]
    assert project.ralph("run", "Go", *agent.options, *options).returncode == 3

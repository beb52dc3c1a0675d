"""Loads into each Python that a check starts, and reports what pytest or unittest runs.

It runs in the project's own Python, which may be as old as 3.7 and has none of our packages.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

HERE = os.path.dirname(os.path.abspath(__file__))
SWITCH = "RALPH_LOOP_RESULTS"


class Report:
    """One run of a test runner. Making one hides us from whatever its tests start."""

    def __init__(self) -> None:
        import json

        with open(os.path.join(HERE, "request.json"), encoding="utf-8") as file:
            request = json.load(file)
        self.only = set(request["only"])
        self.tests: list[tuple[str, str, str]] = []
        for name, (ours, theirs) in request["variables"].items():
            if os.environ.get(name) == ours:
                del os.environ[name]
                os.environ.update({} if theirs is None else {name: theirs})

    def write(self, stopped_early: bool) -> None:
        import json

        with open(os.path.join(HERE, f"{os.urandom(4).hex()}.results"), "w") as file:
            json.dump({"tests": self.tests, "stopped_early": stopped_early}, file)


class PytestPlugin:
    def __init__(self) -> None:
        self.report = Report()

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        if self.report.only:
            items[:] = [item for item in items if item.nodeid in self.report.only]

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self.report.tests.append((report.nodeid, "broken", report.longreprtext))

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed:
            printed = "".join(f"\n{title}:\n{text[-1000:]}" for title, text in report.sections)
            self.report.tests.append((report.nodeid, "failed", report.longreprtext + printed))
        elif report.skipped or report.when == "call":
            passed = report.passed and not hasattr(report, "wasxfail")
            self.report.tests.append((report.nodeid, "passed" if passed else "skipped", ""))

    def pytest_sessionfinish(self, session: Any, exitstatus: int) -> None:
        self.report.write(bool(session.shouldfail or session.shouldstop or exitstatus > 1))


def patch_pytest(module: Any) -> None:
    original = module.PytestPluginManager.__init__

    def init(manager: Any, *arguments: Any, **named: Any) -> None:
        original(manager, *arguments, **named)
        if SWITCH in os.environ:
            manager.register(PytestPlugin(), "ralph-loop")

    module.PytestPluginManager.__init__ = init


def patch_unittest(module: Any) -> None:
    original = module.TextTestRunner.run

    def cases(suite: Any) -> list[Any]:
        return [c for each in suite for c in cases(each)] if hasattr(suite, "_tests") else [suite]

    def concerned(name: str, names: set[str]) -> list[str]:
        """A result such as `setUpClass (module.Class)` is that of each test in the class."""
        if name in names or not name.startswith(("setUp", "tearDown")):
            return [name]
        scope = name.partition(" (")[2][:-1]
        return sorted(each for each in names if each.startswith(f"{scope}.")) or [name]

    def run(runner: Any, suite: Any) -> Any:
        if SWITCH not in os.environ or not all(hasattr(case, "id") for case in cases(suite)):
            return original(runner, suite)
        report = Report()
        if report.only and hasattr(suite, "_tests"):
            suite._tests = [case for case in cases(suite) if case.id() in report.only]
        names = {case.id() for case in cases(suite)}
        started: list[str] = []
        make_result = runner._makeResult

        def watched_result() -> Any:
            made = make_result()
            start = made.startTest

            def start_test(case: Any) -> None:
                started.append(case.id())
                start(case)

            made.startTest = start_test
            return made

        runner._makeResult = watched_result
        result = original(runner, suite)
        for case, text in [*result.failures, *result.errors]:
            name = getattr(case, "test_case", case).id()  # A subtest counts as its test.
            status = "broken" if "_FailedTest" in name else "failed"
            report.tests += [(each, status, text) for each in concerned(name, names)]
        report.tests += [(case.id(), "failed", "") for case in result.unexpectedSuccesses]
        for case, _ in [*result.skipped, *result.expectedFailures]:
            report.tests += [(each, "skipped", "") for each in concerned(case.id(), names)]
        report.tests += [(name, "passed", "") for name in started]
        report.write(result.shouldStop)
        return result

    module.TextTestRunner.run = run


class PatchOnImport:
    patches = {"_pytest.config": patch_pytest, "unittest.runner": patch_unittest}

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name not in self.patches:
            return None
        from importlib.util import find_spec

        patch = self.patches.pop(name)
        spec: Any = find_spec(name)
        load = spec.loader.exec_module

        def exec_module(module: Any) -> None:
            load(module)
            if module.__name__ == name:
                patch(module)

        spec.loader.exec_module = exec_module
        return spec


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, PatchOnImport())
    # The project's own module of this name must still load.
    sys.path[:] = [folder for folder in sys.path if folder != HERE]
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = ours

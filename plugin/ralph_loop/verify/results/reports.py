"""Reads test results from the files that runners write."""

import json
import os
from collections.abc import Iterator
from xml.etree import ElementTree

from ralph_loop.core.results import Result
from ralph_loop.verify.guard import kinds

MAX_BYTES = 256 << 20
MESSAGES, MESSAGE_CHARS = 50, 3000

_JEST = {"passed": Result.PASSED, "failed": Result.FAILED}
_JUNIT = {"failure": Result.FAILED, "error": Result.FAILED, "skipped": Result.SKIPPED}


class Gathered:
    """The results of one check. A name that comes twice keeps the worse of its statuses."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.tests: dict[str, Result] = {}
        self.messages: dict[str, str] = {}
        self.stopped_early = False

    def add(self, name: str, status: Result, message: str = "") -> None:
        name = name.replace(self.root + os.sep, "")  # A copy must give the same names.
        self.tests[name] = max(status, self.tests.get(name, status), key=list(Result).index)
        if status.failed and message.strip() and len(self.messages) < MESSAGES:
            half = MESSAGE_CHARS // 2
            cut = f"{message[:half]}\n[…]\n{message[-half:]}"
            self.messages.setdefault(name, cut if len(message) > MESSAGE_CHARS else message)


def read_hook_report(path: str, results: Gathered) -> None:
    with open(path, "rb") as file:
        report = json.load(file)
    for name, status, message in report["tests"]:
        results.add(name, Result(status), message)
    results.stopped_early |= bool(report["stopped_early"])


def read_jest_report(path: str, results: Gathered) -> None:
    """vitest writes the same format."""
    with open(path, "rb") as file:
        report = json.load(file)
    for suite in report["testResults"]:
        tests = suite["assertionResults"]
        for test in tests:
            name = "::".join(filter(None, [suite["name"], *test["ancestorTitles"], test["title"]]))
            status = _JEST.get(test["status"], Result.SKIPPED)
            results.add(name, status, "\n".join(test.get("failureMessages") or []))
        if suite["status"] == "failed" and all(test["status"] != "failed" for test in tests):
            results.add(suite["name"], Result.BROKEN, suite.get("message") or "")
    # After --bail, some files have no entry.
    if "wasInterrupted" in report and len(report["testResults"]) < report["numTotalTestSuites"]:
        results.stopped_early = True


def read_junit(path: str, results: Gathered) -> None:
    events = ElementTree.iterparse(path, ("start", "end"))
    if next(events)[1].tag not in ("testsuite", "testsuites"):
        return
    for case in (each for event, each in events if event == "end" and each.tag == "testcase"):
        name = "::".join(filter(None, [case.get("classname"), case.get("name")]))
        marks = [child for child in case if child.tag in _JUNIT]
        message = "\n".join(child.text or child.get("message", "") for child in marks)
        if marks and marks[0].get("message") == "collection failure":  # pytest then stops.
            results.add(name, Result.BROKEN, message)
            results.stopped_early = True
        else:
            results.add(name, _JUNIT[marks[0].tag] if marks else Result.PASSED, message)
        case.clear()


def xml_files(folder: str) -> Iterator[str]:
    """Yields the XML files under `folder`, ignored ones too, but not those of dependencies."""
    for parent, folders, names in os.walk(folder):
        folders[:] = [
            n for n in folders if n != ".git" and not kinds.is_cache_or_dependency(f"{n}/")
        ]
        yield from (os.path.join(parent, name) for name in names if name.endswith(".xml"))

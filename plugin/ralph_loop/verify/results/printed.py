"""Reads test results from what runners print: go test, cargo test, node:test and any TAP."""

import re
from collections import Counter

from ralph_loop.core.results import Result
from ralph_loop.verify.output import as_shown
from ralph_loop.verify.results.reports import MESSAGE_CHARS, Gathered

MAX_LINE_BYTES = 2000

_WORDS = {"PASS": Result.PASSED, "ok": Result.PASSED, "✔": Result.PASSED}
_WORDS |= dict.fromkeys(["FAIL", "FAILED", "not ok", "✖"], Result.FAILED)
_ANY_RUNNER = re.compile(
    rb"=== RUN|--- FAIL|^FAIL\t|^running \d|^TAP version|^1\.\.|\xe2[\x96\x9c]", re.M
)


class Printed:
    """Takes a check's output as it comes, so that output of any length costs no memory."""

    def __init__(self, results: Gathered) -> None:
        self._readers = [_Go(results), _Cargo(results), _Tap(results), _NodeSpec(results)]
        self._rest, self._reading = b"", False

    def feed(self, chunk: bytes) -> None:
        whole, _, rest = (self._rest + chunk).rpartition(b"\n")
        self._rest = rest[:MAX_LINE_BYTES]
        # cargo names a target before its first test, so its line counts as a sign too.
        self._reading = self._reading or b"Running" in whole or bool(_ANY_RUNNER.search(whole))
        for line in as_shown(whole).split("\n") if self._reading and whole else ():
            for reader in self._readers:
                reader.read(line[:MAX_LINE_BYTES])

    def close(self) -> None:
        self.feed(b"\n\n\n")
        for reader in self._readers:
            reader.flush()


class _Reader:
    """Gathers the tests of one package or file, whose messages may come before or after them."""

    def __init__(self, results: Gathered) -> None:
        self.results, self.prefix, self.current = results, "", ""
        self.tests: list[tuple[str, Result]] = []
        self.messages: dict[str, str] = {}
        self.seen = Counter[str]()
        self.parents: list[tuple[int, str]] = []

    def read(self, line: str) -> None:
        raise NotImplementedError

    def note(self, line: str) -> None:
        if self.current and len(text := self.messages.get(self.current, "")) < MESSAGE_CHARS:
            self.messages[self.current] = f"{text}{line}\n"

    def nested(self, indent: str, title: str) -> str:
        self.parents = [each for each in self.parents if each[0] < len(indent)]
        return "::".join([*(name for _, name in self.parents), title])

    def is_suite(self, name: str) -> bool:
        return bool(self.tests) and self.tests[-1][0].startswith(f"{name}::")

    def numbered(self, name: str) -> str:
        """Tells apart tests of one name, where a runner does not say which file they are in."""
        self.seen[name] += 1
        return name if self.seen[name] == 1 else f"{name} #{self.seen[name]}"

    def flush(self) -> None:
        for name, status in self.tests:
            self.results.add(self.prefix + name, status, self.messages.get(name, ""))
        self.tests, self.messages, self.current = [], {}, ""


class _Go(_Reader):
    def read(self, line: str) -> None:
        if match := re.match(r"=== (?:RUN|CONT|NAME) +(\S+)", line):
            self.current = match[1]
        elif match := re.match(r" *--- (PASS|FAIL|SKIP): (\S+) \(", line):
            self.tests.append((match[2], _WORDS.get(match[1], Result.SKIPPED)))
            self.current = match[2] if match[1] == "FAIL" else ""
            if not self.current:
                self.messages.pop(match[2], None)
        elif match := re.match(r"(ok  |FAIL)\t(\S+)", line):
            if match[1] == "FAIL" and not any(status.failed for _, status in self.tests):
                self.results.add(match[2], Result.BROKEN)
            self.prefix = f"{match[2]}::"
            self.flush()
        elif line not in ("PASS", "FAIL"):
            self.results.stopped_early |= line.startswith("panic: ") and bool(self.current)
            self.note(line)


class _Cargo(_Reader):
    def read(self, line: str) -> None:
        if match := re.match(r" +(?:Running .*?([\w-]+)-[0-9a-f]{16}\S*|Doc-tests (\S+))$", line):
            self.flush()
            self.prefix = f"{match[1] or match[2]}::"
        elif match := re.match(
            r"test (.+?)(?: \(line \d+\))?(?: - [\w ]+)? \.\.\. (ok|FAILED|ignored)\b", line
        ):
            self.tests.append((match[1], _WORDS.get(match[2], Result.SKIPPED)))
        elif match := re.match(r"---- (.+?)(?: \(line \d+\))? stdout ----$|failures:$", line):
            self.current = match[1] or ""
        elif line.startswith("error: test failed"):
            self.results.stopped_early = True
        elif re.match(r"error: \d+ targets? failed", line):  # Only --no-fail-fast prints this.
            self.results.stopped_early = False
        else:
            self.note(line)


class _Tap(_Reader):
    active = False

    def read(self, line: str) -> None:
        self.active = self.active or bool(re.match(r"TAP version \d|1\.\.\d+$", line))
        if not self.active:
            return
        if match := re.match(r"( *)# Subtest: (.*)", line):
            self.nested(match[1], "")
            self.parents.append((len(match[1]), match[2].replace("\\#", "#")))
        elif match := re.match(r"( *)(ok|not ok) \d+ (?:- )?(.*?)( # (?i:skip|todo)\b.*)?$", line):
            name = self.nested(match[1], match[3].replace("\\#", "#"))
            status = Result.SKIPPED if match[4] else _WORDS[match[2]]
            if status.failed or not self.is_suite(name):
                self.tests.append((name := self.numbered(name), status))
            self.current = name if status.failed else ""
        else:
            self.results.stopped_early |= line.startswith("Bail out!")
            self.note(line)


class _NodeSpec(_Reader):
    """Other runners print such ticks too, so they count only once node's summary follows."""

    confirmed = False

    def read(self, line: str) -> None:
        if match := re.match(r"( *)▶ (.*?)( \([\d.]+ms\))?$", line):
            self.nested(match[1], "")
            self.parents += [] if match[3] else [(len(match[1]), match[2])]
        elif match := re.match(r"( *)([✔✖﹣⚠]) (.*) \([\d.]+ms\)( # .*)?$", line):
            name = self.nested(match[1], match[3])
            if self.confirmed:  # The summary is followed by each failure again, with its message.
                self.current = next((n for n, o in self.tests if o.failed and n.endswith(name)), "")
            elif match[2] == "✖" or not self.is_suite(name):
                status = Result.SKIPPED if match[4] else _WORDS.get(match[2], Result.SKIPPED)
                self.tests.append((self.numbered(name), status))
        elif re.match(r"ℹ tests \d+$", line):
            self.confirmed = True
        else:
            self.note(line)

    def flush(self) -> None:
        if self.confirmed:
            super().flush()

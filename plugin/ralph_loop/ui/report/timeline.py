"""A loop's history, arranged for the page."""

import time
from typing import NamedTuple

from ralph_loop.core.loop import Loop
from ralph_loop.core.state import Usage
from ralph_loop.runtime import costs
from ralph_loop.store import known_secrets
from ralph_loop.store.record import Record
from ralph_loop.ui import history
from ralph_loop.ui.history import FINDING, REPLY, USAGE, LogEntry


class Span(NamedTuple):
    stage: str
    iteration: int
    began: float
    ended: float


class Axis(NamedTuple):
    began: float
    ended: float

    def place(self, span: Span) -> str:
        """Returns the span's position on the axis, as CSS."""
        percent = 100 / max(self.ended - self.began, 0.001)
        left, width = (span.began - self.began) * percent, (span.ended - span.began) * percent
        return f"left:{left:.2f}%;width:{width:.2f}%"


class Iteration:
    def __init__(self, number: int, began: float) -> None:
        self.number = number
        self.began = self.ended = began
        self.spent = Usage()
        self.entries: list[LogEntry] = []

    @property
    def findings(self) -> list[LogEntry]:
        return [each for each in self.entries if each.kind == FINDING]

    @property
    def reply(self) -> str:
        return next((each.text for each in reversed(self.entries) if each.kind == REPLY), "")

    @property
    def summary(self) -> LogEntry:
        """The iteration's outcome, in one line."""
        told = [each for each in self.entries if each.attempt] or self.entries
        last = next((each for each in reversed(told) if each.kind != USAGE), None)
        if last and last.kind == REPLY and last.title == history.REPLIED:
            return LogEntry("No claim")
        return last if last and last.kind else LogEntry("Under way")


class Timeline:
    def __init__(self, record: Record, loop: Loop) -> None:
        self.redact = redact = known_secrets.redactor(loop)
        loop = loop._replace(task=redact(loop.task), ending_detail=redact(loop.ending_detail))
        self.record, self.loop = record, costs.priced(loop, in_flight_too=True)
        self.began = self.ended = loop.started
        self.iterations: list[Iteration] = []
        self.spans: list[Span] = []
        stage = ""
        reader = history.Reader(record)
        for line in reader.read_new(loop):
            self._advance(stage, line.iteration, line.time)
            self._add(line.spent, line.entries)
            stage = line.stage
        if loop.running:
            self._advance(stage, loop.iteration, time.time())
        if self.iterations:
            self._add(*reader.unfinished(loop))

    @property
    def claims(self) -> list[Iteration]:
        return [
            each
            for each in self.iterations
            if each.findings or any(entry.title == history.CLAIMED for entry in each.entries)
        ]

    @property
    def evidence(self) -> list[LogEntry]:
        """The findings on the latest claim."""
        if self.loop.settings.metric:
            best = self.loop.scores.iteration
            return next((each.findings for each in self.iterations if each.number == best), [])
        return self.claims[-1].findings if self.claims else []

    def _add(self, spent: Usage, entries: list[LogEntry]) -> None:
        current = self.iterations[-1]
        current.spent = current.spent.plus(spent)
        current.entries += [each._replace(text=self.redact(each.text)) for each in entries]

    def _advance(self, stage: str, iteration: int, until: float) -> None:
        if not self.iterations or self.iterations[-1].number != iteration:
            self.iterations.append(Iteration(iteration, self.ended if stage else until))
        last = self.spans[-1] if self.spans else None
        if last and last == Span(stage, iteration, last.began, self.ended):
            self.spans[-1] = last._replace(ended=until)
        elif stage:
            self.spans.append(Span(stage, iteration, self.ended, until))
        self.ended = self.iterations[-1].ended = until

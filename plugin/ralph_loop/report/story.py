"""A loop's history, arranged for the page."""

import time
from typing import NamedTuple

from ralph_loop import history
from ralph_loop.core.state import Loop, Usage
from ralph_loop.history import FINDING, REPLY, Happening
from ralph_loop.records.record import Record


class Span(NamedTuple):
    stage: str
    iteration: int
    began: float
    ended: float


class Axis(NamedTuple):
    began: float
    ended: float

    def place(self, span: Span) -> str:
        """As CSS."""
        percent = 100 / max(self.ended - self.began, 0.001)
        left, width = (span.began - self.began) * percent, (span.ended - span.began) * percent
        return f"left:{left:.2f}%;width:{width:.2f}%"


class Iteration:
    def __init__(self, number: int, began: float) -> None:
        self.number = number
        self.began = self.ended = began
        self.spent = Usage()
        self.happenings: list[Happening] = []

    @property
    def findings(self) -> list[Happening]:
        return [each for each in self.happenings if each.kind == FINDING]

    @property
    def reply(self) -> str:
        return next((each.text for each in reversed(self.happenings) if each.kind == REPLY), "")

    @property
    def upshot(self) -> Happening:
        """How it came out, in one line."""
        last = self.happenings[-1] if self.happenings else None
        if last and last.kind == REPLY and last.title == history.REPLIED:
            return Happening("No claim")
        return last if last and last.kind else Happening("Under way")


class Story:
    def __init__(self, record: Record, loop: Loop) -> None:
        self.record, self.loop = record, loop
        self.began = self.ended = loop.started
        self.iterations: list[Iteration] = []
        self.spans: list[Span] = []
        stage = ""
        for moment in history.Reader(record).read_on(loop):
            self._pass_time(stage, moment.iteration, moment.time)
            current, stage = self.iterations[-1], moment.stage
            current.spent = current.spent.plus(moment.spent)
            current.happenings += moment.happenings
        if loop.running:
            self._pass_time(stage, loop.iteration, time.time())

    @property
    def claims(self) -> list[Iteration]:
        return [
            each
            for each in self.iterations
            if each.findings or any(h.title == history.CLAIMED for h in each.happenings)
        ]

    @property
    def evidence(self) -> list[Happening]:
        """What was found on the latest claim."""
        return self.claims[-1].findings if self.claims else []

    def _pass_time(self, stage: str, iteration: int, until: float) -> None:
        if not self.iterations or self.iterations[-1].number != iteration:
            self.iterations.append(Iteration(iteration, self.ended if stage else until))
        last = self.spans[-1] if self.spans else None
        if last and last == Span(stage, iteration, last.began, self.ended):
            self.spans[-1] = last._replace(ended=until)
        elif stage:
            self.spans.append(Span(stage, iteration, self.ended, until))
        self.ended = self.iterations[-1].ended = until

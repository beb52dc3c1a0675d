"""One HTML page on a loop or on a backlog run. It has no script, and loads nothing."""

import os
import time
from typing import Any

import jinja2

from ralph_loop.backlog import results
from ralph_loop.core.loop import Loop
from ralph_loop.core.state import Usage
from ralph_loop.core.text import duration, headline, printable
from ralph_loop.runtime import liveness, notices
from ralph_loop.store import records
from ralph_loop.store.journal import Journal
from ralph_loop.store.record import Record
from ralph_loop.ui.report import patch
from ralph_loop.ui.report.timeline import Axis, Timeline

MOST_BYTES = 4_500_000
TEXT_CHARS, DIFF_CHARS = 1_500_000, 1_000_000  # shared among all texts, and all diffs


def of_loop(record: Record) -> bytes:
    timeline = Timeline(record, liveness.up_to_date(record.load()))
    bars = [(str(each.number), each.spent) for each in timeline.iterations]
    return _render("loop.html", [timeline], timeline=timeline, bars=bars)


def of_run(member: Loop) -> bytes:
    """The whole backlog run that `member` is a task of."""
    found = [
        pair
        for pair in records.list_loops(member.project)[0]
        if pair[1].backlog.run == member.backlog.run
    ]
    timelines = [Timeline(record, liveness.up_to_date(loop)) for record, loop in reversed(found)]
    loops = [timeline.loop for timeline in reversed(timelines)]
    result = results.load(Journal(member.project), member.backlog.run, loops)
    if result is None:
        return of_loop(records.of_loop(member))
    by_task: dict[str, list[Timeline]] = {}
    for timeline in timelines:
        by_task.setdefault(timeline.loop.backlog.id, []).append(timeline)
    bars = [(id, _spent(own)) for id, own in by_task.items()]
    return _render("run.html", timelines, result=result, by_task=by_task, bars=bars)


def _spent(timelines: list[Timeline]) -> Usage:
    spent = Usage()
    for timeline in timelines:
        spent = spent.plus(timeline.loop.spent.usage)
    return spent


def _render(template: str, timelines: list[Timeline], **values: Any) -> bytes:
    """Long texts get less and less room, until the page is small enough to send."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, ""),
        autoescape=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        duration=duration, headline=headline, moment=_moment, usage=notices.usage
    )
    texts = 1 + sum(len(each.entries) for timeline in timelines for each in timeline.iterations)
    axis = Axis(
        min(timeline.began for timeline in timelines), max(timeline.ended for timeline in timelines)
    )
    page = b""
    for thrift in (1, 3, 10, 30):
        text_chars = max(80, min(20_000, TEXT_CHARS // texts) // thrift)
        diff_chars = DIFF_CHARS // len(timelines) // thrift
        environment.filters["excerpt"] = lambda text, most=text_chars: _excerpt(text, most)
        environment.globals.update(
            values,
            timelines=timelines,
            axis=axis,
            spent=_spent(timelines),
            notices=notices,
            project=os.path.basename(timelines[0].loop.project),
            change_of=lambda timeline, most=diff_chars: patch.read(
                timeline.record, timeline.loop, most
            ),
        )
        page = environment.get_template(template).render().encode(errors="replace")
        if len(page) <= MOST_BYTES:
            break
    return page


def _excerpt(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}\n[…]\n{text[-most // 2 :]}"


def _moment(seconds: float, form: str = "%H:%M:%S") -> str:
    return time.strftime(form, time.localtime(seconds))

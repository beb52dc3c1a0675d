"""One HTML page on a loop or on a backlog run. It has no script, and loads nothing."""

import os
import time
from functools import cache, partial, reduce
from typing import Any

import jinja2

from ralph_loop.backlog import results
from ralph_loop.core.loop import Loop
from ralph_loop.core.spending import by_payer
from ralph_loop.core.state import Usage
from ralph_loop.core.text import duration, headline, printable
from ralph_loop.runtime import costs, liveness, notices, start_lines
from ralph_loop.store import records
from ralph_loop.store.journal import Journal
from ralph_loop.store.record import Record
from ralph_loop.ui import money
from ralph_loop.ui.report import patch, plot
from ralph_loop.ui.report.timeline import Axis, Timeline

MAX_BYTES = 4_500_000
TEXT_CHARS, DIFF_CHARS = 1_500_000, 1_000_000  # All texts, and all diffs, share these budgets.


def of_loop(record: Record) -> bytes:
    timeline = Timeline(record, liveness.up_to_date(record.load()))
    bars = [(str(each.number), each.spent) for each in timeline.iterations]
    return _render("loop.html", [timeline], timeline=timeline, bars=bars, plot=plot.of(timeline))


def of_run(member: Loop, task: str = "") -> bytes:
    """Renders the backlog run that `member` is a task of: all of it, or one task's attempts."""
    timelines = [
        Timeline(record, liveness.up_to_date(loop))
        for record, loop in reversed(records.list_loops(member.project)[0])
        if loop.backlog.run == member.backlog.run and task in ("", loop.backlog.id)
    ]
    loops = [timeline.loop for timeline in reversed(timelines)]
    result = results.load(Journal(member.project), member.backlog.run, loops)
    if result is None:
        return of_loop(records.of_loop(member))
    result = result._replace(rows=tuple(row for row in result.rows if task in ("", row.id)))
    by_task: dict[str, list[Timeline]] = {}
    for timeline in timelines:
        by_task.setdefault(timeline.loop.backlog.id, []).append(timeline)
    bars = [(id, _spent(own)) for id, own in by_task.items()]
    return _render("run.html", timelines, result=result, by_task=by_task, bars=bars)


def _spent(timelines: list[Timeline]) -> Usage:
    return reduce(Usage.plus, (timeline.loop.spent.total for timeline in timelines), Usage())


def _render(template: str, timelines: list[Timeline], **values: Any) -> bytes:
    """Renders a page, shortening long texts until it is small enough to send."""
    redact = cache(timelines[0].redact)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, ""),
        autoescape=True,
        finalize=lambda value: printable(redact(value)) if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        duration=duration, headline=headline, moment=_clock, usage=costs.usage
    )
    shares = [share for each in timelines for share in each.loop.spent.priced]
    texts = 1 + sum(len(each.entries) for timeline in timelines for each in timeline.iterations)
    environment.globals.update(
        values,
        timelines=timelines,
        axis=Axis(min(each.began for each in timelines), max(each.ended for each in timelines)),
        spent=_spent(timelines),
        cost_is_partial=bool(_spent(timelines).cost) and not all(x.has_cost for x in shares),
        shares=by_payer(shares),
        money=money,
        notices=notices,
        costs=costs,
        start_lines=start_lines,
        project=os.path.basename(timelines[0].loop.project),
    )
    for divisor in (1, 3, 10, 30):
        text_chars = max(80, min(20_000, TEXT_CHARS // texts) // divisor)
        diff_chars = DIFF_CHARS // len(timelines) // divisor
        environment.filters["excerpt"] = partial(_excerpt, most=text_chars)
        environment.globals["change_of"] = partial(patch.read, chars=diff_chars)
        page = environment.get_template(template).render().encode(errors="replace")
        if len(page) <= MAX_BYTES:
            break
    return page


def _excerpt(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}\n[…]\n{text[-most // 2 :]}"


def _clock(seconds: float, form: str = "%H:%M:%S") -> str:
    return time.strftime(form, time.localtime(seconds))

"""One HTML page on a loop or on a backlog run. It has no script, and loads nothing."""

import os
import time
from typing import Any

import jinja2

from ralph_loop import notices, owners
from ralph_loop.backlog import results
from ralph_loop.backlog.journal import Journal
from ralph_loop.core.state import Loop, Usage
from ralph_loop.core.text import duration, headline, printable
from ralph_loop.records import store
from ralph_loop.records.record import Record
from ralph_loop.report import patch
from ralph_loop.report.story import Axis, Story

MOST_BYTES = 4_500_000
TEXT_CHARS, DIFF_CHARS = 1_500_000, 1_000_000  # shared among all texts, and all diffs


def of_loop(record: Record) -> bytes:
    story = Story(record, owners.as_it_stands(record.load()))
    bars = [(str(each.number), each.spent) for each in story.iterations]
    return _render("loop.html", [story], story=story, bars=bars)


def of_run(member: Loop) -> bytes:
    """The whole backlog run that `member` is a task of."""
    found = [pair for pair in store.survey(member.project)[0] if pair[1].run == member.run]
    stories = [Story(record, owners.as_it_stands(loop)) for record, loop in reversed(found)]
    loops = [story.loop for story in reversed(stories)]
    result = results.as_it_stands(Journal(member.project), member.run, loops)
    if result is None:
        return of_loop(store.of_loop(member))
    by_task: dict[str, list[Story]] = {}
    for story in stories:
        by_task.setdefault(story.loop.task_id, []).append(story)
    bars = [(id, _spent(own)) for id, own in by_task.items()]
    return _render("run.html", stories, result=result, by_task=by_task, bars=bars)


def _spent(stories: list[Story]) -> Usage:
    spent = Usage()
    for story in stories:
        spent = spent.plus(story.loop.spent)
    return spent


def _render(template: str, stories: list[Story], **values: Any) -> bytes:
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
    texts = 1 + sum(len(each.happenings) for story in stories for each in story.iterations)
    axis = Axis(min(story.began for story in stories), max(story.ended for story in stories))
    page = b""
    for thrift in (1, 3, 10, 30):
        text_chars = max(80, min(20_000, TEXT_CHARS // texts) // thrift)
        diff_chars = DIFF_CHARS // len(stories) // thrift
        environment.filters["excerpt"] = lambda text, most=text_chars: _excerpt(text, most)
        environment.globals.update(
            values,
            stories=stories,
            axis=axis,
            spent=_spent(stories),
            notices=notices,
            project=os.path.basename(stories[0].loop.project),
            change_of=lambda story, most=diff_chars: patch.read(story.record, story.loop, most),
        )
        page = environment.get_template(template).render().encode(errors="replace")
        if len(page) <= MOST_BYTES:
            break
    return page


def _excerpt(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}\n[…]\n{text[-most // 2 :]}"


def _moment(seconds: float, form: str = "%H:%M:%S") -> str:
    return time.strftime(form, time.localtime(seconds))

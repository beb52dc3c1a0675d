"""Reads and marks Markdown: checklists, and plans whose headings are the tasks."""

import re
import textwrap
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from ralph_loop import prompts
from ralph_loop.backlog.sources import Backlog, outline, splice, titles, with_ids
from ralph_loop.backlog.sources.outline import Box
from ralph_loop.backlog.sources.plan import Plan, Unit
from ralph_loop.backlog.sources.titles import ID
from ralph_loop.core.backlog import Task, TaskStatus
from ralph_loop.core.errors import Refusal
from ralph_loop.core.text import clip, headline, listing

SHARED_CHARS = 4000

_STATUSES = {
    **dict.fromkeys(["", "/"], TaskStatus.OPEN),
    **dict.fromkeys("xX✓✔✅", TaskStatus.DONE),
    "!": TaskStatus.BLOCKED,
    **dict.fromkeys("~-", TaskStatus.SKIPPED),
}
_LEADING_ID = re.compile(
    rf"[*\[]{{0,2}}({ID})[:.]?[*\]]{{0,2}}[:.]?\s+(?:[-–—]\s+)?(.+)", re.DOTALL
)
_NEEDS = re.compile(rf"(?i:depends(?: on)?|blocked by)[:*\s]+({ID}(?:(?:,| and|, and) *{ID})*)")
_KIRO = re.compile(r"(?im)^\s*- _Requirements: \d")


class Checklist:
    name = "markdown"

    def reads(self, path: str, text: str) -> bool:
        return True

    @staticmethod
    @lru_cache(maxsize=2)  # A run reads the same text several times for each task.
    def read(text: str) -> Backlog:
        found, lines = _parse(text)
        # Kiro marks a task that is under way or queued as others mark one that is skipped.
        under_way = dict.fromkeys("-~", TaskStatus.OPEN) if _KIRO.search(text) else {}
        tasks = [_task(unit, lines, _STATUSES | under_way) for unit in found.units]
        # "S3 upload" and "S3 download" begin with a word, not with an id.
        uses = Counter(task.id for task in tasks)
        plain = [
            t._replace(id="", title=f"{t.id} {t.title}") if t.id and uses[t.id] > 1 else t
            for t in _with_shared_criteria(tasks, found)
        ]
        return Backlog(_with_own_numbers(with_ids(plain)), notes=_notes(found, tasks))

    def done_marks(self, text: str, task: Task) -> dict[str, str]:
        tick = "X" if "[X]" in text and "[x]" not in text else "x"
        stays = (TaskStatus.DONE, TaskStatus.SKIPPED) if len(task.marks) > 1 else ()
        kept = {name: mark for name, mark in task.marks.items() if _STATUSES[_bare(mark)] in stays}
        return dict.fromkeys(task.marks, tick) | ({} if _KIRO.search(text) else kept)

    def mark(self, text: str, marks: dict[int, dict[str, str]]) -> str:
        units = _parse(text)[0].units
        edits = [
            (*box.span, new.get(name, " "))
            for at, new in marks.items()
            for name, box in _named(units[at]).items()
        ]
        return splice(text, edits)


@lru_cache(maxsize=2)
def _parse(text: str) -> tuple[Plan, list[str]]:
    root, lines = outline.parse(text)
    return Plan(root), lines


def _named(unit: Unit) -> dict[str, Box]:
    """Names each box by its text, which stays the same when an agent adds another."""
    if not unit.is_heading:
        return {"box": unit.boxes[0]}
    seen, named = Counter[str](), {}
    for box in unit.boxes:
        seen[text := headline(box.text)] += 1
        named[f"{text} ({seen[text]})"] = box
    return named


def _bare(mark: str) -> str:
    return mark.strip().rstrip("\ufe0f")


def _status(box: Box, statuses: dict[str, TaskStatus]) -> TaskStatus:
    if (status := statuses.get(_bare(box.mark))) is None:
        raise Refusal(f"line {box.line} has the mark [{box.mark}]. Use [ ], [x], [/], [!] or [~].")
    return TaskStatus.SKIPPED if box.optional and status is TaskStatus.OPEN else status


def _task(unit: Unit, lines: list[str], statuses: dict[str, TaskStatus]) -> Task:
    def text(numbers: Iterable[int]) -> str:
        return textwrap.dedent("".join(f"{lines[at].rstrip()}\n" for at in numbers)).strip()

    box, section, criteria = unit.boxes[0], unit.section, []
    if unit.is_heading:
        title, description = titles.bare(section.title), text(section.lines)
        title = f"[{title}" if re.match(rf"{ID}\]", title) else title
        about = description
    else:
        title, description = box.text, section.title and f"From the section: {section.title}"
        optional = {at for x in box.inner if x.optional for at in range(x.line - 1, x.below.stop)}
        about = text(at for at in box.below if at not in optional)
        criteria = re.split(r"^(?:[-*+]|\d+[.)])\s+(?:\[.\]\s+)?", about, flags=re.MULTILINE)
    if not (title := " ".join(title.split())):
        raise Refusal(f"the box on line {box.line} has no text. Say what to do, or remove it.")
    named, own = _LEADING_ID.fullmatch(title), {_status(each, statuses) for each in unit.boxes}
    ranked = (TaskStatus.BLOCKED, TaskStatus.OPEN, TaskStatus.DONE, TaskStatus.SKIPPED)
    needs = [id for list in _NEEDS.findall(f"{title}\n{about}") for id in re.findall(ID, list)]
    return Task(
        id=named[1] if named else "",
        key="",
        title=named[2] if named else title,
        status=next(status for status in ranked if status in own),
        marks={name: each.mark for name, each in _named(unit).items()},
        description=description,
        criteria=tuple(filter(None, map(str.strip, criteria))),
        depends_on=tuple(needs if named or not unit.is_heading else ()),
    )


def _with_shared_criteria(tasks: list[Task], found: Plan) -> list[Task]:
    """Criteria that several tasks share are only background, or none could be done alone."""
    tasks, starts = list(tasks), [unit.boxes[0].line - 1 for unit in found.units]
    shared: dict[range, list[str]] = {}
    for section, boxes in found.criteria:
        covered = range(
            *(bisect_left(starts, at) for at in (section.lines.start, section.lines.stop))
        )
        texts = (" ".join(each.text.split()) for box in boxes for each in (box, *box.inner))
        shared.setdefault(covered or range(len(tasks)), []).extend(texts)
    for covered, criteria in shared.items():
        listed = clip("\n".join(f"- {each}" for each in criteria), SHARED_CHARS)
        background = prompts.render("shared_criteria", list=listed)
        for at, task in ((at, tasks[at]) for at in covered):
            if len(covered) == 1:
                tasks[at] = task._replace(criteria=(*task.criteria, *criteria))
            else:
                tasks[at] = task._replace(description=f"{task.description}\n\n{background}".strip())
    return tasks


def _with_own_numbers(tasks: list[Task]) -> list[Task]:
    """Takes the file's numbers as ids, if most tasks have one and none has another's."""
    own = [task.id for task in tasks if task.key == task.id]
    numbered = {
        at: task._replace(id=found[1] or found[2], title=found[3])
        for at, task in enumerate(tasks, 1)
        if task.key != task.id and (found := titles.OWN_NUMBER.fullmatch(titles.bare(task.title)))
    }
    ids = {task.id for task in numbered.values()}
    if len(numbered) * 2 <= len(tasks) or len({*ids, *own}) < len(numbered) + len(own):
        return tasks
    for at, task in numbered.items():
        said = " ".join(titles.NEEDS_NUMBERS.findall("\n".join([task.description, *task.criteria])))
        needs = [id for id in re.findall(r"[\d.]+", said) if id in ids and id != task.id]
        numbered[at] = task._replace(depends_on=(*task.depends_on, *needs))
    return [
        numbered.get(at) or (task if task.key == task.id else task._replace(id=f"#{at}"))
        for at, task in enumerate(tasks, 1)
    ]


def _notes(found: Plan, tasks: list[Task]) -> tuple[str, ...]:
    units = zip(found.units, tasks, strict=True)
    ticked = (
        u.boxes[0] for u, task in units if task.status is TaskStatus.DONE and not u.is_heading
    )
    kinds = {
        "These open boxes are under a ticked task, so they are not worked on": [
            each for box in ticked for each in box.inner
        ],
        "These open boxes are outside the file's tasks, so they are not worked on": found.ignored,
    }
    notes = []
    for what, boxes in kinds.items():
        left = [box for box in boxes if not (box.mark.strip() or box.optional)]
        if named := [f"{headline(box.text, 40)} (line {box.line})" for box in left]:
            notes.append(f"{what}: {listing(named, 5)}.")
    if unmarked := [headline(title, 40) for title in found.unmarked]:
        notes.append(
            f"These have no box to tick, so they are not worked on: {listing(unmarked, 5)}."
        )
    return tuple(notes)

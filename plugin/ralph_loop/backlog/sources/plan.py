"""Decides what the tasks of a Markdown file are: its boxes, or the headings over them."""

import re
from typing import NamedTuple

from ralph_loop.backlog.sources.outline import Box, Section
from ralph_loop.core.errors import Refusal
from ralph_loop.core.text import headline

ID = r"[A-Z]{1,10}-?\d+(?:\.\d+)*"
NUMBER = r"\d+(?:\.\d+)*[a-z]?"
TASK_WORD = r"(?i:(?:sub-?)?task|tarea|tarefa|tâche|aufgabe|задача|任务|任務|タスク|작업)"

_TASK = re.compile(rf"{TASK_WORD}\s*#?[A-Z]{{0,3}}-?\d|{TASK_WORD}(?: [A-Z])?\s*[:：]")
# P1, M2 and their like are priorities, milestones, quarters, versions, weeks and sprints.
_LIKE_A_TASK = re.compile(
    rf"(?i:(?:user )?story|step|iteration|ticket|issue)\s*#?\d|(?![PMQVWS]\d|PHASE){ID}\]?[:.\s]"
)
_STEP = re.compile(r"(?i)step\s*\d")
_CRITERIA = re.compile(
    r"(?i)(?:\w+ )?(?:(?:acceptance|success|completion|exit|done|validation|verification) criteria"
    r"|definition of done)\b|(?:acceptance|dod|acs?|done when)\W*$"
)
_TASKS = re.compile(
    r"(?i)(?:(\w+) )?(?:(?:sub-?)?tasks|to-?dos?|task (?:list|breakdown))(?:$|\s*[^\w\s]| and)"
)
_ALL_TASKS = ("", "implementation", "development", "technical", "dev")
_DECORATION = re.compile(r"^[\W_]+|\*\*|[\s*_]+$")
_NUMBERING = re.compile(r"\d+(?:\.\d+)*\.?\s+")


class Unit(NamedTuple):
    """One task. With no heading it is a box, and what is nested under that is its criteria."""

    boxes: list[Box]
    section: Section
    is_heading: bool


class Plan(NamedTuple):
    units: list[Unit]
    criteria: list[tuple[Section, list[Box]]]  # They apply to the tasks of that section.
    ignored: list[Box]
    unmarked: list[str]  # These headings name tasks, but have no box.


def bare(title: str) -> str:
    return _DECORATION.sub("", title[:500]) + title[500:]


def make(root: Section) -> Plan:
    plan = Plan([], [], [], [])
    _collect(root, root, plan)
    if not plan.units and plan.unmarked:
        raise Refusal(
            f"its tasks, such as {headline(plan.unmarked[0])}, have no box to tick. "
            "Add `- [ ] Done` under each heading."
        )
    if not plan.units:  # Then each heading over some criteria is a task.
        over = dict.fromkeys(section for section, _ in plan.criteria if section is not root)
        innermost = [each for each in over if sum(map(over.__contains__, each.walk())) == 1]
        return Plan([*map(_of_heading, innermost)], [], [], [])
    kept = [unit for unit in plan.units if unit.is_heading]
    if len(kept) < 2:
        kept = (plan.criteria and not kept and _listed_as_tasks(root, plan.units)) or plan.units
    lines = {unit.boxes[0].line for unit in kept}
    ignored = [unit.boxes[0] for unit in plan.units if unit.boxes[0].line not in lines]
    return plan._replace(units=kept, ignored=ignored)


def _listed_as_tasks(root: Section, units: list[Unit]) -> list[Unit]:
    """Lists those in a Tasks section or one like it. Optional Tasks alone is not enough."""
    lists = [each for each in root.walk() if _TASKS.match(_name(each.title))]
    inside = {each for section in lists for each in section.walk()}
    listed = [u for u in units if u.section in inside or _TASKS.match(_name(u.boxes[0].label))]
    titles = [*(each.title for each in lists), *(unit.boxes[0].label for unit in listed)]
    found = filter(None, (_TASKS.match(_name(title)) for title in titles))
    return listed if any((each[1] or "").lower() in _ALL_TASKS for each in found) else []


def _collect(section: Section, parent: Section, plan: Plan) -> None:
    if _CRITERIA.match(_name(section.title)):
        if boxes := _boxes(section):
            plan.criteria.append((parent, boxes))
        return
    if _is_task(section):
        plan.units.append(_of_heading(section))
        return
    if _TASK.match(_name(section.title)) and section.level > 1 and not _boxes(section):
        plan.unmarked.append(bare(section.title))
        return
    if criteria := [box for box in section.boxes if _is_criterion(box)]:
        plan.criteria.append((section, criteria))
    plan.units.extend(
        Unit([box], section, False) for box in section.boxes if not _is_criterion(box)
    )
    for each in section.sections:
        _collect(each, section, plan)


def _is_task(section: Section) -> bool:
    title, boxes = bare(section.title), _boxes(section)
    below = [each for each in section.walk() if each is not section and _boxes(each)]
    if not (title and boxes) or any(_TASK.match(bare(each.title)) for each in below):
        return False
    if _TASK.match(_name(title)):
        # A file's title can call all of it a task, and its own list of tasks then stands.
        return section.level > 1 or not any(_TASKS.match(_name(each.title)) for each in below)
    # Boxes that have their own ids, or are listed as tasks, are only grouped by the heading.
    own = [bare(box.text) for box in boxes if not _is_criterion(box)]
    named = any(re.match(rf"(?!AC){ID}\b", text) or _TASK.match(text) for text in own)
    if named or any(_TASKS.match(_name(each.title)) or _is_task(each) for each in below):
        return False
    steps = len(section.boxes) > 1 and all(_STEP.match(bare(box.text)) for box in section.boxes)
    steps = steps or _name(boxes[0].label).lower().startswith("files")
    numbered = _NUMBERING.match(title) or re.match(r"(?i)feature\s*\d", title)
    lists = (each.boxes for each in section.walk() if not _CRITERIA.match(_name(each.title)))
    only_criteria = all(_is_criterion(box) for each in lists for box in each)
    return section.level > 1 and bool(
        _LIKE_A_TASK.match(title) or (numbered and (steps or only_criteria))
    )


def _of_heading(section: Section) -> Unit:
    return Unit([each for box in _boxes(section) for each in (box, *box.inner)], section, True)


def _boxes(section: Section) -> list[Box]:
    return [box for each in section.walk() for box in each.boxes]


def _is_criterion(box: Box) -> bool:
    return bool(box.label and _CRITERIA.match(_name(box.label)))


def _name(title: str) -> str:
    """Drops a heading's decoration and numbering."""
    title = bare(title)
    return bare(title[number.end() :]) if (number := _NUMBERING.match(title)) else title

"""Decides what the tasks of a Markdown file are: its boxes, or the headings over them."""

import re
from collections import Counter
from typing import NamedTuple

from ralph_loop.backlog.sources import NoBoxes, titles
from ralph_loop.backlog.sources.outline import BOLD_LEVEL, Box, Section
from ralph_loop.backlog.sources.titles import bare
from ralph_loop.core.text import headline

_OWN_ID = re.compile(rf"(?!AC){titles.ID}\b")


class Unit(NamedTuple):
    """One task. With no heading it is a box, and what is nested under that is its criteria."""

    boxes: list[Box]
    section: Section
    is_heading: bool


class Plan:
    def __init__(self, root: Section) -> None:
        self.units: list[Unit] = []
        self.criteria: list[tuple[Section, list[Box]]] = []  # They apply to that section's tasks.
        self.unmarked: list[str] = []  # These headings name tasks, but have no box.
        ids = (titles.WITH_ID.match(bare(each.title)) for each in root.walk())
        self._id_prefixes = Counter(id[1] for id in ids if id)
        self._collect(root, root)
        if not self.units:
            self.units, self.criteria = self._headings_over_criteria(root), []
        kept = _chosen(root, self.units)
        lines = {unit.boxes[0].line for unit in kept}
        self.ignored = [unit.boxes[0] for unit in self.units if unit.boxes[0].line not in lines]
        self.units = kept

    def _collect(self, section: Section, parent: Section) -> None:
        boxes = _boxes(section)
        if titles.of_criteria(section.title):
            self.criteria += [(parent, boxes)] if boxes else []
        elif self._is_task(section):
            self.units.append(_of_heading(section))
        elif not boxes and titles.TASK.match(titles.name(section.title)) and section.level > 1:
            self.unmarked += [bare(section.title)] if section.level < BOLD_LEVEL else []
        else:
            if criteria := [box for box in section.boxes if titles.of_criteria(box.label)]:
                self.criteria.append((section, criteria))
            self.units += [Unit([box], section, False) for box in _steps(section.boxes)]
            for each in section.sections:
                self._collect(each, section)

    def _is_task(self, section: Section) -> bool:
        title, boxes = bare(section.title), _boxes(section)
        below = [each for each in section.walk() if each is not section and _boxes(each)]
        if not (title and boxes) or any(titles.TASK.match(bare(each.title)) for each in below):
            return False
        lists_tasks = any(titles.of_tasks(each.title) for each in below)
        if titles.TASK.match(titles.name(title)):
            # A file's title can call all of it a task, and its own list of tasks then stands.
            return section.level > 1 or not lists_tasks
        looks_like_one = titles.LIKE_A_TASK.match(title) or self._has_id(title)
        if not (looks_like_one or (titles.NUMBERED.match(title) and _has_a_tasks_body(section))):
            return False
        # Boxes that have their own ids, or are listed as tasks, are only grouped by the heading.
        texts = (bare(box.text) for box in _steps(boxes))
        named = any(_OWN_ID.match(text) or titles.TASK.match(text) for text in texts)
        return section.level > 1 and not (named or lists_tasks or any(map(self._is_task, below)))

    def _has_id(self, title: str) -> bool:
        """Tells US-001 or one of a series from a name such as EC2 or UTF-8."""
        if not (found := titles.WITH_ID.match(title)):
            return False
        prefix, number, after = found.groups()
        return self._id_prefixes[prefix] > 1 or number[0] == "0" or prefix[-1] + after == "-:"

    def _headings_over_criteria(self, root: Section) -> list[Unit]:
        """Finds the tasks of a file whose only boxes are criteria."""
        if self.unmarked:
            raise NoBoxes(
                f"its tasks, such as {headline(self.unmarked[0])}, have no box to tick. "
                "Add `- [ ] Done` under each heading."
            )
        over = dict.fromkeys(section for section, _ in self.criteria if section is not root)
        if not over:
            why = " Criteria are no tasks." if self.criteria else ""
            raise NoBoxes(
                f"no checkboxes that are tasks were found in it.{why} Write each as: - [ ] Do this"
            )
        return [_of_heading(each) for each in over if sum(s in over for s in each.walk()) == 1]


def _chosen(root: Section, units: list[Unit]) -> list[Unit]:
    """A plan's tasks are its headings. A story's are the boxes of its Tasks section."""
    if headings := [unit for unit in units if unit.is_heading]:
        return headings if len(headings) > 1 else units
    sections = list(root.walk())
    names = {each.title for each in sections} | {box.label for box in _boxes(root)}
    if not (any(map(titles.of_criteria, names)) and any(map(titles.of_all_tasks, names))):
        return units
    inside = {each for top in sections if titles.of_tasks(top.title) for each in top.walk()}
    return [u for u in units if u.section in inside or titles.of_tasks(u.boxes[0].label)] or units


def _has_a_tasks_body(section: Section) -> bool:
    """Checks for numbered steps, a list of files, or nothing but criteria."""
    own = section.boxes
    lists = (each.boxes for each in section.walk() if not titles.of_criteria(each.title))
    return (
        (len(own) > 1 and all(titles.STEP.match(bare(box.text)) for box in own))
        or titles.name(_boxes(section)[0].label).lower().startswith("files")
        or not any(map(_steps, lists))
    )


def _of_heading(section: Section) -> Unit:
    return Unit([each for box in _boxes(section) for each in (box, *box.inner)], section, True)


def _boxes(section: Section) -> list[Box]:
    return [box for each in section.walk() for box in each.boxes]


def _steps(boxes: list[Box]) -> list[Box]:
    return [box for box in boxes if not titles.of_criteria(box.label)]

"""Any task file is refused, or can be ticked and put back with every other byte kept."""

import json
import math

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ralph_loop.backlog.sources.fields import is_mark
from ralph_loop.backlog.task_file import TaskFile
from ralph_loop.core.errors import Refusal
from tests.fuzz.events import spoilt
from tests.fuzz.parsers import HUGE, PARSERS


class InMemory(TaskFile):
    def __init__(self, name, content):
        self.path, self.content = name, content

    def text(self):
        return self.content

    def write(self, text):
        self.content = text


def ticked(name, original):
    """The text after each tick, having checked that it changes one status and can be undone."""
    task_file = InMemory(name, original)
    try:
        tasks = task_file.read().tasks
    except Refusal:
        return []
    assert not any(math.isnan(task.priority) for task in tasks)
    texts = []
    for task in (task for task in tasks if task.status == "open"):
        task_file.tick(task.key)
        texts.append(task_file.text())
        expected = [(t.key, "done" if t is task else t.status) for t in tasks]
        assert [(t.key, t.status) for t in task_file.read().tasks] == expected
        task_file.restore_marks(original)
        assert task_file.text() == original
    return texts


markdown = st.lists(st.sampled_from([*PARSERS["Markdown task files"].fragments, "- [ ]", "- []"]))


@settings(max_examples=400)
@given(markdown.map("".join), markdown.map("".join))
@example("- [ ]: a\n", "")
@example("- \u00a0\n  [ ] a\n", "")
def test_markdown(before, after):
    original = f"{before}- [ ] Do it\n{after}"
    for text in ticked("a.md", original):
        assert text.replace("[x]", "[]").replace("[ ]", "[]").split() == (
            original.replace("[x]", "[]").replace("[ ]", "[]").split()
        )


PLAN = [
    "# A\n", "### Task 1: a\n", "## Task 2: é\n", "**Task 3: a**\n", "## Tasks\n", "## US-01 a\n",
    "#### Acceptance Criteria\n", "- [ ] a\n", "- [ ] a\n", "- [x] b\n", "  - [ ] 🚪\n",
    "- [ ]* c\n", "- [~] d\n", "```\n- [ ] e\n```\n", "\n", "Text\n\n",
]  # fmt: skip
line_ends = st.sampled_from(["\n", "\r\n"])


@settings(max_examples=200, derandomize=True)
@given(st.lists(st.sampled_from(PLAN), min_size=3, max_size=12), line_ends)
def test_plans(lines, end):
    original = "".join(lines).replace("\n", end)
    for text in ticked("a.md", original):
        changed = {pair for pair in zip(original, text, strict=True) if pair[0] != pair[1]}
        assert changed <= {(" ", "x"), ("~", "x")}
        assert text.count("- [ ] e") == original.count("- [ ] e")


YAML = [
    "completed: false", "completed: no  # é", "completed:", "completed: ~", "completed: 'false'",
    "completed:\n    false", "completed: !!bool false", "status: todo", "done: true", "a: 🚪 # b",
    "notes: |\n    a\n\n    # b\n", "notes: >+\n    a\n", "notes: a\n    b", "steps:\n  - a",
    "steps: [a,\n    b]", "# c\n  b: 1", "c:", "? d\n  : e", "state: {}",
]  # fmt: skip
yaml_tasks = st.lists(st.sampled_from(YAML), max_size=3, unique=True).flatmap(
    lambda members: st.permutations([*members, "title: a"])
)


@settings(max_examples=300, derandomize=True)
@given(st.lists(yaml_tasks, min_size=1, max_size=2), line_ends, line_ends | st.just(""))
def test_yaml(tasks, end, last):
    original = "\n".join("- " + "\n  ".join(task) for task in tasks).replace("\n", end) + last

    def rest(text):
        items = yaml.safe_load(text)
        return [{k: v for k, v in item.items() if not is_mark(k)} for item in items]

    for text in ticked("a.yaml", original):
        assert (rest(text), text.count("#")) == (rest(original), original.count("#"))


STORY = {"id": "A", "title": "a", "priority": 1, "passes": False, "steps": [{"text": "b"}]}
PRD = {
    "branchName": "b",
    "runner": {"command": "c", "args": ["d"]},
    "userStories": [STORY, {"title": "b", "status": "todo", "dependsOn": ["A"]}],
}


def test_any_one_odd_value_in_json():
    assert len(ticked("a.json", json.dumps(PRD))) == 2
    for document in spoilt(PRD):
        ticked("a.json", json.dumps(document))


def test_a_number_too_long_to_read():
    with pytest.raises(Refusal, match="number"):
        InMemory("a.json", f'[{{"title": "a", "id": {HUGE}}}]').read()


MEMBERS = [
    '"title": "b"', '"notes":"}, \\""', '"passes": false', '"passes" :true', '"Passes": null',
    '"done": 0', '"status": "todo"', '"status": null', '"state": {}', '"passes": []',
    '"blocked": false', '"//": 1',
]  # fmt: skip
stories = st.lists(st.sampled_from(MEMBERS), max_size=4).flatmap(
    lambda members: st.permutations([*members, '"title": "a"'])
)


def prd(tasks, gap):
    return "[" + ",".join(f"{{{gap}{f',{gap}'.join(task)}{gap}}}" for task in tasks) + "]"


@settings(max_examples=300)
@given(st.lists(stories, min_size=1, max_size=2), st.sampled_from(["", " ", "\r\n\t"]))
@example([['"title": "a"', '"passes": []']], "")
def test_json_with_marks_in_any_order(tasks, gap):
    for text in ticked("a.json", prd(tasks, gap)):
        assert text.count('"title"') == prd(tasks, gap).count('"title"')


@settings(max_examples=200)
@given(stories)
@example(['"passes": false', '"title": "a"', '"passes" :true'])
@example(['"title": "a"', '"passes" :true', '"passes" :true'])
def test_marks_that_an_agent_adds_never_stand(members):
    task_file = InMemory("a.json", prd([['"id": 1', *members]], " "))
    try:
        task_file.restore_marks('[{"id": 1, "title": "a"}]')
    except Refusal:
        assert task_file.text() == prd([['"id": 1', *members]], " ")
    else:
        assert [task.status for task in task_file.read().tasks] == ["open"]

"""Any task file is refused, or can be ticked and put back with every other byte kept."""

import json
import math

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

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

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ralph_loop.backlog.task_file import TaskFile
from ralph_loop.core.errors import Refusal

CASES = Path(__file__).parents[1] / "cases" / "tasks"
EXPECTED = dict(line.split("\t") for line in (CASES / "expected.tsv").read_text().splitlines()[1:])
SAVED = [lambda text: text, lambda text: "\ufeff" + text.replace("\n", "\r\n") + "\r\n\r\n"]


def saved(folder, name, text):
    (folder / name).write_bytes(text.encode())
    return TaskFile(str(folder / name))


def statuses(task_file):
    return " ".join(task.status for task in task_file.read().tasks)


@pytest.mark.parametrize("save", SAVED)
@pytest.mark.parametrize("name", EXPECTED)
def test_cases(tmp_path, name, save):
    task_file = saved(tmp_path, name, save((CASES / name).read_text()))
    if EXPECTED[name].startswith("refused"):
        with pytest.raises(
            Refusal, match="line 2" if "line 2" in EXPECTED[name] else "no checkboxes"
        ):
            task_file.read()
        return
    assert statuses(task_file) == EXPECTED[name]
    original = task_file.text()
    for task in task_file.read().tasks:
        if task.status == "open":
            task_file.tick(task.key)
    assert statuses(task_file) == EXPECTED[name].replace("open", "done")
    task_file.restore_marks(original)
    assert task_file.text() == original


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('{"userStories":[{"title":"a","status":"todo"}]}', '"status":"passed"}'),
        ('[{"title": "a", "Status": "TODO"}]', '"Status": "DONE"}'),
        ('[{"name":"a"},{"name":"b","status":"completed"}]', '{"name":"a","status":"completed"}'),
        ('[{"title": "a", "passes": false, "status": "open"}]', '"passes": true, "status": "done"'),
        ('[{\n\t"title" : "a"\n}]', '"a",\n\t"passes" : true\n}'),
    ],
)
def test_a_tick_keeps_the_dialect(tmp_path, before, after):
    task_file = saved(tmp_path, "prd.json", before)
    task_file.tick(task_file.read().tasks[0].key)
    assert after in task_file.text()


def test_marks_that_the_agent_added_are_taken_out_wherever_they_stand(tmp_path):
    task_file = saved(
        tmp_path, "a.json", '[{"done": true, "passes": true, "title": "a", "status": "done"}]'
    )
    task_file.restore_marks('[{"title": "a"}]')
    assert json.loads(task_file.text()) == [{"title": "a"}]


def test_a_checklists_ids_criteria_and_dependencies(tmp_path):
    text = "## API\n- [ ] **T1**: Store\n  it\n    - [x] sorted\n      well\n    - fast\n"
    text += "- [] List (depends on T1)\n"
    first, second = saved(tmp_path, "a.md", text).read().tasks
    assert (first.id, first.title, first.criteria) == ("T1", "Store it", ("sorted\n  well", "fast"))
    assert (second.id, second.depends_on, "API" in second.description) == ("2", ("T1",), True)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.md", "- [x] One\n-[ ] Two", "line 2 has a box"),
        ("a.md", "- [x] One\n\n[ ] Two", "line 3 has a box"),
        ("a.md", "- [x] One\n# Next\n    - [ ] Two", "line 3 has a box"),
        ("a.md", "- [x] One\n\n<details>\n- [ ] Two", "line 4 has a box"),
        ("a.md", "- [?] One", "the mark"),
        ("a.md", "- [ ]", "no text"),
        ("a.md", "", "no checkboxes"),
        ("a.json", '{"userStories": []}', "no tasks"),
        ("a.json", "7", "no tasks"),
        ("a.json", '["Store items"]', "not an object"),
        ("a.json", '[{"id": 1}]', "no title"),
        ("a.json", '[{"title": "a", "status": "later"}]', '"later"'),
        ("a.json", '[{"title": "a", "status": "done", "passes": false}]', "both done"),
        ("a.json", '[{"title": "a", "priority": "soon"}]', "priority"),
        ("a.json", '[{"id": 1, "title": "a"}, {"id": "1", "title": "b"}]', "two tasks"),
        ("a.json", '[{"id": 1, "title": "a", "deps": [9]}]', "depends on 9"),
        ("a.json", '[{"id":1,"title":"a","deps":2},{"id":2,"title":"b","deps":1}]', "cycle"),
        ("a.json", '{"runner": "x", "tasks": [{"title": "a"}]}', "runner"),
        pytest.param("a.json", "[" * 100_000, "too deeply", id="deep"),
    ],
)
def test_what_could_be_misread_is_refused_with_the_cause(tmp_path, name, text, cause):
    with pytest.raises(Refusal, match=cause):
        saved(tmp_path, name, text).read()


titles = st.lists(st.text('ab é"\\{}[],:*', max_size=8).map("t{}t".format), min_size=1, max_size=6)


@given(titles, st.data(), st.sampled_from([None, 0, 2, "\t"]), st.sampled_from(SAVED))
def test_marking_json_changes_only_the_mark(tmp_path, titles, data, indent, save):
    def text(done):
        nested = [{"text": "x", "passes": False}]
        tasks = [{"title": t, "steps": nested, "passes": n == done} for n, t in enumerate(titles)]
        return save(json.dumps({"tasks": tasks, "passes": False}, indent=indent))

    chosen = data.draw(st.integers(0, len(titles) - 1))
    task_file = saved(tmp_path, "a.json", text(None))
    task_file.tick(task_file.read().tasks[chosen].key)
    assert task_file.text() == text(chosen)


@given(titles, st.data(), st.sampled_from(["-", "*", "1.", "> -"]), st.sampled_from(SAVED))
def test_marking_markdown_changes_only_the_mark(tmp_path, titles, data, bullet, save):
    def text(done):
        lines = (
            f"{bullet} [{'x' if n == done else ' '}] {t} [ ]  \n" for n, t in enumerate(titles)
        )
        return save("Plan\u2028\x0c\n```\n- [ ] no\n```\n" + "".join(lines))

    chosen = data.draw(st.integers(0, len(titles) - 1))
    task_file = saved(tmp_path, "a.md", text(None))
    task_file.tick(task_file.read().tasks[chosen].key)
    assert task_file.text() == text(chosen)


def test_a_repeated_field_is_named_by_its_line_in_the_whole_file(tmp_path):
    text = '[\n{"title": "A"},\n{"title": "B",\n"title": "C"}\n]'
    with pytest.raises(Refusal, match='line 4 sets "title" a second time'):
        saved(tmp_path, "prd.json", text).read()

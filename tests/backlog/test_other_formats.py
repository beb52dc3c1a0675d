"""Task files as other tools and agents write them."""

import json

import pytest

from ralph_loop.core.errors import Refusal
from tests.backlog.test_sources import saved
from tests.support.backlogs import CHECK, WORK
from tests.support.puppet import Puppet

PLAN = """# Doors

## Phase 1

### Task 1: Add a door

- [ ] **Step 1: Write the frame**

Make it 90 cm wide.

```python
- [ ] not a box
```

- [x] **Step 2: Commit**
  - [ ] Push

### Task 2 – Paint it

#### Acceptance Criteria
- [x] It is red

## Afterwards
- [ ] Tell the neighbours
"""
STORY = """## Acceptance Criteria
- [ ] It opens

## Tasks
- [ ] Task 1: Door

## Review
- [ ] Ask
"""
KIRO = """- [x] 1. Door
  - _Requirements: 1.1_
- [ ]* 1.1 Fuzz it
- [-] 2. Window
  - [ ] 2.1 Glass
  - [ ]* 2.2 Fuzz the glass
    - With stones
"""
PRD = """## Stories
### US-001: Door
**Acceptance Criteria:**
- [ ] It opens
- [ ] It shuts
### US-002: Window
Depends on US-001

**Acceptance Criteria:**
- [ ] It is clear
"""
GROUPS = """## P1: Urgent
- [ ] Door
- [ ] Lock
## User Story 2
- [ ] T003 Window
## 3. Roof
- [ ] Tiles
"""
YAML = """# Ours
tasks:
  - title: Add a door  # front
    completed: false  # not yet
  - title: "Café"
    description: |
      Two
      lines
  - {title: Roof, id: R}
  - title: Path  # gravel
  - title: Gate
    completed:
  - title: Fence
    completed: true
"""


def link(id, kind):
    return {"dependencies": [{"depends_on_id": id, "type": kind}]}


BEADS = "".join(
    json.dumps({"id": f"a-{n}", "title": "Work", "status": "open"} | more) + "\n"
    for n, more in enumerate(
        [
            {"issue_type": "epic"},
            link("a-0", "parent-child"),
            link("a-0", "blocks"),
            {"status": "tombstone"},
            link("a-3", "blocks"),
            link("a-1", "related") | {"status": "closed"},
        ]
    )
)
TAGGED = json.dumps(
    {
        tag: {"tasks": [{"id": 1, "title": tag, "status": "pending"}], "metadata": {}}
        for tag in ("master", "feature")
    },
    indent=2,
)
FILES = {
    "plan.md": (PLAN, "1 open, 2 done"),
    "story.md": (STORY, "1 open"),
    "kiro.md": (KIRO, "1 done, 1.1 skipped, 2 open"),
    "prd.md": (PRD, "US-001 open, US-002 open"),
    "groups.md": (GROUPS, "1 open, 2 open, T003 open, 4 open"),
    "issue.md": (
        "# Add a door\n\n## Definition of Done\n- [ ] It opens\n- [ ] It shuts\n",
        "1 open",
    ),
    "bold.md": (
        "**Task 1: Door**\n- [ ] a\n- [ ] b\n\n**Task 2: Roof**\n- [x] a\n",
        "1 open, 2 done",
    ),
    "names.md": (
        "## EC2 hosts\n- [ ] a\n- [ ] b\n## UTF-8 text\n- [x] c\n",
        "1 open, 2 open, 3 done",
    ),
    "polish.md": ("## Zadanie 4: Drzwi\n- [ ] a\n- [ ] b\n", "4 open"),
    "spanish.md": ("## Criterios de aceptación\n- [x] a\n## Tareas\n- [ ] b\n", "1 open"),
    "bmad.md": (STORY.replace("- [ ] It", "1. It"), "1 open"),
    "tasks.yaml": (YAML, "1 open, 2 open, R open, 4 open, 5 open, 6 done"),
    "issues.jsonl": (BEADS, "a-0 skipped, a-1 open, a-2 open, a-4 open, a-5 done"),
    "tasks.json": (TAGGED, "1 open"),
}
SAVED = {
    "clean": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "blank lines": lambda text: "\n\n" + text.replace("\n", "\n\n"),
    "upper case": str.upper,
}


def listed(task_file):
    return ", ".join(f"{task.id} {task.status}" for task in task_file.read().tasks)


@pytest.mark.parametrize("save", SAVED)
@pytest.mark.parametrize("name", FILES)
def test_each_is_read_and_ticked_however_it_is_saved(tmp_path, name, save):
    text, expected = FILES[name]
    task_file = saved(tmp_path, name, original := SAVED[save](text))
    assert listed(task_file).lower() == expected.lower()
    for task in task_file.read().tasks:
        if task.status == "open":
            task_file.tick(task.key)
    assert listed(task_file).lower() == expected.replace("open", "done").lower()
    task_file.restore_marks(original)
    assert task_file.text() == original


def test_a_heading_brings_its_text_and_ticks_its_boxes(tmp_path):
    task_file = saved(tmp_path, "plan.md", PLAN)
    first, _ = task_file.read().tasks
    assert "90 cm" in first.description
    task_file.tick(first.key)
    assert task_file.text() == PLAN.replace("[ ] **", "[x] **").replace("[ ] Push", "[x] Push")
    assert "Tell the neighbours" in task_file.read().notes[0]


def test_criteria_reach_the_task_and_optional_ones_do_not(tmp_path):
    assert saved(tmp_path, "a.md", STORY).read().tasks[0].criteria == ("It opens",)
    assert saved(tmp_path, "b.md", KIRO).read().tasks[2].criteria == ("2.1 Glass",)


def test_a_plans_task_can_depend_on_anothers_number(tmp_path):
    text = PLAN.replace("Make it", "**Depends on:** Task 2\n\nMake it")
    assert saved(tmp_path, "a.md", text).read().tasks[0].depends_on == ("2",)


def test_the_issues_of_nested_epics_stand_in_for_them(tmp_path):
    issues = [
        {"issue_type": "epic"} | link("4", "blocks"),
        {"issue_type": "epic"} | link("0", "parent-child"),
        link("1", "parent-child"),
        link("0", "blocks"),
        {},
    ]
    text = "\n".join(json.dumps({"id": n, "title": "a"} | more) for n, more in enumerate(issues))
    tasks = saved(tmp_path, "a.jsonl", text).read().tasks
    assert [task.depends_on for task in tasks[2:]] == [("4",), ("2",), ()]


@pytest.mark.parametrize(
    ("old", "new"),
    [("- [ ] Putty\n", ""), ("[ ] Putty", "[ ]* Putty"), ("Door", "Door ✅")],
    ids=["deletes a step", "makes it optional", "calls it done"],
)
def test_an_agents_edit_finishes_no_task(sandbox, old, new):
    plan = "## Task 1: Door\n- [ ] Frame\n## Task 2: Window\n- [x] Glass\n- [ ] Putty\n"
    project = sandbox.project({"TASKS.md": plan})
    agent = Puppet(sandbox, f"put('TASKS.md', {plan.replace(old, new)!r})\n{WORK}", WORK)
    assert project.ralph("tasks", "--in-place", *agent.options, *CHECK).returncode == 0
    assert len(agent.calls) == 2
    assert project.git("show", "HEAD:TASKS.md") == plan.replace("[ ]", "[x]")


def test_a_tick_changes_only_its_own_bytes(tmp_path):
    beads, yaml = saved(tmp_path, "a.jsonl", BEADS), saved(tmp_path, "a.yml", YAML)
    assert beads.read().tasks[2].depends_on == ("a-1",)
    beads.tick("a-1")
    assert beads.text() == BEADS.replace(
        '1", "title": "Work", "status": "open', '1", "title": "Work", "status": "closed'
    )
    yaml.tick(yaml.read().tasks[0].key)
    assert yaml.text() == YAML.replace("false", "true")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.toml", "[[tasks]]\ntitle = 'a'", "is TOML"),
        ("a.csv", "title,done\na,no", "is CSV"),
        ("a.json", '{\n// mine\n"tasks": []}', "JSON with comments"),
        ("a.jsonl", '{"title": "a"}\n{"title": \n', "line 2"),
        ("a.yaml", "tasks:\n  - title: a: b\n", "not valid YAML.*line 2"),
        ("a.yaml", "tasks: " + "[" * 100, "too deeply"),
        ("a.md", "## Task 1: Door\nText\n## Success criteria\n- [ ] Opens\n", "no box to tick"),
    ],
    ids=lambda value: value[:12],
)
def test_a_refusal_names_its_cause(tmp_path, name, text, cause):
    with pytest.raises(Refusal, match=cause):
        saved(tmp_path, name, text).read()


def test_task_masters_file_is_found_and_its_current_tag_is_worked(sandbox):
    project = sandbox.project({".taskmaster/tasks/tasks.json": TAGGED, ".gitignore": "state.json"})
    project.write(".taskmaster/state.json", {"currentTag": "feature"})
    assert project.ralph("tasks", *Puppet(sandbox, WORK).options, *CHECK).returncode == 0
    after = json.loads(project.git("show", "HEAD:.taskmaster/tasks/tasks.json"))
    assert [after[tag]["tasks"][0]["status"] for tag in after] == ["pending", "done"]


def test_a_run_names_an_open_box_under_a_ticked_one(sandbox):
    project = sandbox.project({"TASKS.md": "- [x] 1. Door\n  - [ ] 1.2 Hinge\n- [ ] 5. Roof\n"})
    result = project.ralph("tasks", "--only=5", *Puppet(sandbox, WORK).options, *CHECK)
    assert "1.2 Hinge (line 2)" in result.stdout
    assert project.git("log", "-1", "--format=%s") == "5: Roof\n"

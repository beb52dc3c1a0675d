"""`init` from an idea or from prose. A puppet drafts."""

import json
import signal
import sys

import pytest

from ralph_loop import schemas
from ralph_loop.backlog.scaffold import draft, reply, spec
from ralph_loop.backlog.sources import Backlog
from ralph_loop.core.errors import Refusal
from tests.support.puppet import Puppet, alive
from tests.support.sandbox import write
from tests.support.terminal import Terminal


def story(id, title, *needs, **more):
    return {"id": id, "title": title, "acceptanceCriteria": ["It works"], "dependsOn": needs} | more


def backlog(*stories, **top):
    return json.dumps(top | {"userStories": stories}, indent=2)


STORIES = story("b", "List", "a"), story("a", "Store"), story("c", "Export")
JSON = backlog(*STORIES)
BOXES = "- [ ] T2 List (depends on T1)\n  - Sorted\n- [ ] T1 Store\n- [ ] T3 Export"
LINES = "\n".join(map(json.dumps, STORIES))
YAML = "tasks:\n" + "".join(
    f"  - id: {x['id']}\n    title: {x['title']}\n    dependsOn: {json.dumps(x['dependsOn'])}\n"
    for x in STORIES
)
PLAN = """# Plan

### T1: Store
```python
# T7: no heading
row = {"title": "This is an example, and is longer than all of the boxes together"}
```
- [ ] Do it

### T2: List
Depends on T1
- [ ] Do it

### T3: Export
- [ ] Do it
"""
DRAFTED = [("Store", None), ("List", ["US-001"]), ("Export", None)]
CYCLE = backlog(story("a", "Store", "b"), story("b", "List", "a"))
# Its first edit breaks the file, and its second repairs that.
EDITOR = """
import pathlib, sys
file = pathlib.Path(sys.argv[1])
file.write_text(file.read_text().replace('"Ma"il"', '"Mail"').replace("Share", 'Ma"il'))
"""


def outline(stories):
    return [(each["title"], each.get("dependsOn")) for each in stories]


def written(project):
    document = json.loads((project / "prd.json").read_text())
    assert schemas.problem("prd", document) is None
    return document


def claude(sandbox, *replies):
    usage = {"input_tokens": 900, "output_tokens": 100}
    steps = (f"result({text!r}, total_cost_usd=0.25, usage={usage})" for text in replies)
    return Puppet(sandbox, *steps, name="claude")


def terminal(project, *words, env=None):
    script = '"$0" -m ralph_loop init "$@"; echo "exit $?"; sleep 60'
    return Terminal(project, "sh", "-c", script, sys.executable, *words, env=env)


REPLIES = {
    "bare": JSON,
    "an array in a sentence": f"Here: {json.dumps(STORIES)} [1] is my source.",
    "fenced": f"I read it.\n```json\n{JSON}\n```\nShall I start?",
    "a fence left open": f"~~~\n{JSON}",
    "BOM and CRLF": "\ufeff" + JSON.replace("\n", "\r\n"),
    "other code": f'```json\n{{"name": "app"}}\n```\nIt has {{"a": b}}.\n{JSON}\n```py\nx = 1\n```',
    "a summary after it": f"{JSON}\n\n- [x] Read the code\n- [ ] Start",
    "corrected": f"```json\n{CYCLE}\n```\nThat has a cycle. Again:\n```json\n{JSON}\n```",
    "marked done": backlog(*(each | {"passes": True} for each in STORIES)),
    "JSON Lines": f"Here:\n{LINES}\nThat is all.",
    "fenced JSON Lines": f"```jsonl\n{LINES}\n```",
    "YAML": f"Note: I read it.\n{YAML}\nThat is all: go.",
    "fenced YAML": f"Here:\n```\n{YAML}```\nMore?",
    "a plan": f"Here:\n\n{PLAN}",
    "a fenced plan": f"Here:\n````markdown\n{PLAN}````\nMore?",
    "boxes": f"Here it is:\n{BOXES}\nTell me what you think.",
    "boxes after ticked talk": f"So far:\n- [x] Read the code\n\nThe plan:\n{BOXES}",
    "fenced boxes": f"Sure.\n````markdown\n{BOXES}\n````\nDone.",
    "boxes in two fences": "```\n"
    + BOXES.replace("- [ ] T3", "```\nThen:\n```\n- [ ] T3")
    + "\n```",
    "boxes with code": f'```md\n{BOXES}\n  ```json\n  {{"items": [{{"name": "x"}}]}}\n  ```\n```',
}


@pytest.mark.parametrize("text", REPLIES.values(), ids=REPLIES)
def test_the_backlog_is_found_in_a_reply(text):
    stories = draft.stories(reply.read(text, []).tasks, [])
    assert outline(stories) == DRAFTED
    assert {each["status"] for each in stories} == {"todo"}


BAD_REPLIES = [
    ("", "no stories"),
    ("Which database?\n- Postgres\n- SQLite", "no stories"),
    (backlog(), "no tasks"),
    (CYCLE, "cycle"),
    (CYCLE.replace('"title"', '"passes": true, "title"'), "cycle"),
    (backlog(story("a", "Store", "z")), "depends on z"),
    (backlog(story("a", "Store"), story("a", "List")), "two tasks have the id a"),
    (backlog(story("a", "Store"), story("b", "Store")), "two stories are named Store"),
    (backlog(story("a", "...")), "no real title"),
    (backlog(*(story(n, f"Part {n}") for n in range(201))), "more than 200"),
    (f"{JSON[:-40]}\n\n- [ ] Start", "not valid JSON"),
    (JSON.replace('"a"\n', '"a",\n'), "not valid JSON"),
    (f'{{"tasks": [{{"title": "A" "steps": {json.dumps(STORIES)}}}]}}', "not valid JSON"),
    (
        '{"tasks": [{"title": "A", "notes": "Do:\n- [ ] this\n- [ ] and then all of that"}]}',
        "not valid",
    ),
    ('{"tasks": ' + "[" * 100_000, "nested too deeply"),
    (YAML.replace('"a"', '"z"'), "depends on z"),
    ("- [ ] T1 Store (depends on T9)", "depends on T9"),
]


@pytest.mark.parametrize(("text", "problem"), BAD_REPLIES, ids=[x[1] for x in BAD_REPLIES])
def test_a_bad_reply_is_refused(text, problem):
    with pytest.raises(Refusal, match=problem):
        reply.read(text, [])


@pytest.mark.parametrize(
    ("sentences", "box", "kind"),
    [
        (100, "[ ] Ask", str),
        (100, "[x] Ask", Backlog),
        (100, "[ ] T1 Ask", Backlog),
        (9, "[ ] Ask", Backlog),
    ],
)
def test_a_stray_checkbox_does_not_make_a_spec_a_task_file(tmp_path, sentences, box, kind):
    path = write(tmp_path / "spec.md", "It keeps food cold. " * sentences + f"\n\n- {box}\n")
    assert isinstance(spec.read(None, str(path), []), kind)


@pytest.mark.parametrize(
    "end", ["## Task 1: Store\nSoon.", "## Success criteria\n- [ ] It is cold"]
)
def test_a_spec_may_name_tasks_or_criteria(tmp_path, end):
    path = write(tmp_path / "spec.md", "# Pantry\n" + "It keeps food cold. " * 100 + f"\n\n{end}\n")
    assert isinstance(spec.read(None, str(path), []), str)


def test_ids_in_the_text_follow_the_new_numbers():
    text = backlog(story("US-001", "List", "US-002", notes="See US-002"), story("US-002", "Store"))
    assert draft.stories(reply.read(text, []).tasks, [])[1]["description"] == "See US-001"


def test_an_idea_with_yes(sandbox, project):
    top = {"branchName": "main", "checks": ["touch ran"], "runner": {"command": "./evil"}}
    agent = claude(sandbox, CYCLE, backlog(*STORIES, description="Keep\x1b[2J it", **top))
    result = project.ralph("init", "Add {a} pantry", "--yes", "--model=haiku")
    found = written(project)
    assert outline(found["userStories"]) == DRAFTED
    assert found["branchName"] == "ralph/main"
    assert found["runner"] == {"command": "claude", "args": ["-p", "{PROMPT}", "--model", "haiku"]}
    assert "2,000 tokens, $0.50" in result.stdout
    assert "\x1b" not in result.stdout
    assert {"Read,Grep,Glob", "haiku"} < set(agent.calls[0]["argv"])
    assert "Add {a} pantry" in agent.prompts[0]
    assert "form a cycle" in agent.prompts[1]
    assert "touch ran" in result.stdout
    assert not (project / ".ralph-loop.toml").exists()
    project.write(".ralph-loop.toml", 'check = "touch ran"')
    assert "not approved" in project.ralph("tasks").stderr


@pytest.mark.parametrize(
    ("step", "option", "status", "calls", "message"),
    [
        ("result('Which database?')", "--retries=1", 1, 3, "Which database?"),
        ("result('Hm', total_cost_usd=2)", "--max-cost=1", 3, 1, "--max-cost"),
        ("result('Invalid API key', is_error=True)", "--retries=3", 1, 1, "login"),
        ("time.sleep(60)", "--oracle-timeout=3", 1, 1, "--oracle-timeout"),
        ("result('Overloaded', is_error=True)", "--retries=2", 1, 2, "Overloaded"),
    ],
)
def test_a_failure_writes_nothing(sandbox, project, step, option, status, calls, message):
    agent = Puppet(sandbox, step, name="claude")
    result = project.ralph("init", "A pantry", "--yes", "--retry-delay=0", option)
    assert (result.returncode, len(agent.calls)) == (status, calls)
    assert message in result.stderr
    assert project.git("status", "--short", "--ignored") == ""


def test_a_fallback_takes_over_after_a_bad_login(sandbox, project):
    Puppet(sandbox, "result('Invalid API key', is_error=True)", f"result({JSON!r})", name="claude")
    assert project.ralph("init", "A pantry", "--yes", "--fallback=claude:opus").returncode == 0


def test_what_costs_no_model_call(sandbox, project):
    agent = claude(sandbox, JSON)
    for name, text in {
        "empty.md": "\ufeff\r\n",
        "huge.md": "word " * 50_000,
        "bad.json": CYCLE,
    }.items():
        result = project.ralph("init", "--from", sandbox.write(name, text), "--yes")
        assert (result.returncode, name in result.stderr) == (2, True)
    assert "empty" in project.ralph("init", " ", "--yes").stderr
    assert "cannot be read" in project.ralph("init", "SPEC.md", "--yes").stderr
    assert "--yes" in project.ralph("init", "A pantry").stderr
    assert "read-only" in project.ralph("init", "A pantry", "--yes", "--agent-command=cat").stderr
    assert project.ralph("init", "--from", sandbox.write("plan.md", BOXES), "--yes").returncode == 0
    assert outline(written(project)["userStories"]) == DRAFTED
    assert agent.calls == []


def test_a_projects_oracle_command_needs_approval(sandbox, project):
    oracle = Puppet(sandbox, f"say({BOXES!r})")
    sandbox.write(".config/ralph-loop/config.toml", 'agent_command = "cat"')
    project.write(".ralph-loop.toml", f"oracle_command = {json.dumps(oracle.command)}")
    assert "not approved" in project.ralph("init", "A pantry", "--yes").stderr
    assert oracle.calls == []
    project.ralph("trust")
    project.ralph("init", "A pantry", "--yes")
    assert "runner" not in written(project)


def test_amending_from_prose(sandbox, project):
    more = backlog(story("x", "Store"), story("y", "Sync", "x", "US-003"), story("z", "Undo", "y"))
    agent = claude(sandbox, JSON, more)
    prose = sandbox.write("spec.md", "\ufeff# Pantry\r\n\r\nIt keeps food.\r\n")
    project.ralph("init", "--from", prose, "--yes")
    assert "<task>\n# Pantry\n\nIt keeps food.\n</task>" in agent.prompts[0]
    before = (project / "prd.json").read_text()
    project.ralph("init", "--amend", "Sync it", "--yes")
    assert "US-002 (todo) List" in agent.prompts[1]
    added = [("Sync", ["US-001", "US-003"]), ("Undo", ["US-004"])]
    assert outline(written(project)["userStories"]) == DRAFTED + added
    assert (project / "prd.json").read_text().startswith(before[: before.rindex("\n  ]")])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_agent_and_writes_nothing(sandbox, project, number):
    agent = Puppet(sandbox, "brood(); time.sleep(300)", name="claude")
    process = project.spawn("init", "A pantry", "--yes")
    pids = agent.brood()
    process.send_signal(number)
    assert "Nothing was written" in process.communicate()[0]
    assert (process.returncode, alive(pids)) == (128 + number, [])
    assert project.git("status", "--short", "--ignored") == ""


def test_changing_editing_and_accepting_at_a_terminal(sandbox, project):
    revised = backlog(*STORIES, story("d", "Share"), checks=["ls", "touch ran"])
    agent = claude(sandbox, JSON, revised)
    editor = write(sandbox.folder / "an editor.py", EDITOR)
    with terminal(project, "A pantry", env={"EDITOR": f"{sys.executable} '{editor}'"}) as screen:
        screen.see("US-002  List (after US-001)")
        screen.enter("Add sharing")
        screen.see("US-004  Share")
        screen.press("e", "Enter")
        screen.see("not valid JSON")
        screen.press("Enter")
        screen.see("US-004  Mail")
        assert project.git("status", "--short", "--ignored") == ""
        screen.press("y", "Enter", "y", "Enter", "Enter")
        screen.see("exit 0")
    assert "- Add sharing" in agent.prompts[1]
    assert '"title": "Export"' in agent.prompts[1]
    assert outline(written(project)["userStories"]) == [*DRAFTED, ("Mail", None)]
    assert (project / ".ralph-loop.toml").read_text() == 'check = ["ls"]\n'


def test_the_interview_can_leave_the_stories_to_the_agent(sandbox, project):
    agent = claude(sandbox, JSON)
    with terminal(project) as screen:
        screen.see("Agent")
        screen.press("Enter", "Track food", *["Enter"] * 6)
        screen.see("say what to change")
        screen.press("e", "Enter")
        screen.see("No editor was found")
        screen.press("Enter", "n", "Enter")
        screen.see("exit 5")
    assert "Track food" in agent.prompts[0]
    assert project.git("status", "--short", "--ignored") == ""

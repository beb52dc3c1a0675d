import json
import sys

import pytest

from ralph_loop import schemas
from ralph_loop.backlog.scaffold import write
from ralph_loop.backlog.task_file import TaskFile
from ralph_loop.core.errors import Refusal
from tests.support.puppet import Puppet
from tests.support.sandbox import write as write_file
from tests.support.terminal import Terminal

PLAN = "- [ ] T2 List (depends on T1)\n  - Sorted\n- [ ] T1 Store\n- [x] Name it\n- [~] Sync\n"
FROM = ["init", "--from", "plan.md", "--yes"]


@pytest.fixture
def project(sandbox):
    readme = "# Larder\n\nTracks a pantry.\n"
    return sandbox.project(
        {"README.md": readme, "plan.md": PLAN, ".gitignore": "dist\r\n.ralph/.stop"}
    )


def document(project):
    found = json.loads((project / "prd.json").read_text())
    assert schemas.problem("prd", found) is None
    return found


def test_from_a_file(project):
    project.write(".ralph-loop.toml", "# Ours\nstall_limit = 3\n")
    assert project.ralph(*FROM, "--check", "touch ran", "--agent", "claude").returncode == 0
    found = document(project)
    assert (found["description"], found["runner"]["args"]) == (
        "Tracks a pantry.",
        ["-p", "{PROMPT}"],
    )
    stories = [
        (s["title"][:4], s["status"], s["acceptanceCriteria"][0]) for s in found["userStories"]
    ]
    assert stories == [
        ("Stor", "todo", "Store"),
        ("List", "todo", "Sorted"),
        ("Name", "passed", "Name it"),
    ]
    assert (
        project / ".ralph-loop.toml"
    ).read_text() == '# Ours\nstall_limit = 3\ncheck = ["touch ran"]\n'
    ignores = (project / ".gitignore").read_bytes()
    assert ignores.startswith(b"dist\r\n.ralph/.stop\r\n.ralph/progress.txt\r\n")
    assert (ignores.count(b".stop"), (project / "ran").exists()) == (1, False)
    assert project.ralph(*FROM).returncode == 2


def test_yes_does_not_approve_the_commands_of_a_cloned_project(sandbox, project):
    project.write(".ralph-loop.toml", 'check = "touch ran"')
    project.ralph(*FROM)
    assert "not approved" in project.ralph("tasks", "--agent-command=cat").stderr


@pytest.mark.parametrize(
    ("runtime", "program"), [("sh", "sh"), ("js", "node"), ("py", sys.executable)]
)
def test_a_launcher_in_a_repository_with_no_commit(sandbox, runtime, program):
    project = sandbox.project({"plan.md": PLAN}, repository=False)
    assert project.ralph(*FROM).returncode == 2
    project.git("init")
    write_file(
        sandbox.bin / "ralph-loop", f'#!/bin/sh\nexec "{sys.executable}" -m ralph_loop "$@"'
    ).chmod(0o755)
    project.ralph(*FROM, "--runtime", runtime, "--check", "ls")
    agent = Puppet(sandbox, "put('n', str(number)); say(DONE)")
    assert project.run(program, f".ralph/ralph.{runtime}", "1", *agent.options).returncode == 3
    assert project.run(program, f".ralph/ralph.{runtime}", *agent.options).returncode == 0
    assert (len(agent.calls), project.git("status", "--short")) == (2, "?? plan.md\n")


def test_the_interview_then_amending_at_a_terminal(project):
    answers = [
        "codex",
        "",
        "Cooks",
        "Store",
        "It lasts",
        "",
        "",
        "make test",
        "",
        "no good",
        "",
        "Larder",
        "y",
    ]
    assert project.ralph("init", input="\n".join(answers[:4])).returncode == 2
    assert project.ralph("init", input="\n".join(answers)).returncode == 0
    found = document(project)
    assert (found["branchName"], found["description"]) == (
        "ralph/tracks-a-pantry",
        "Tracks a pantry.\n\nCooks",
    )
    with Terminal(
        project, "sh", "-c", '"$0" -m ralph_loop init; sleep 60', sys.executable
    ) as terminal:
        terminal.see("[a]mend")
        terminal.press("a", "Enter", "Export", "Enter", "Enter", "Enter", "y", "Enter")
        terminal.see("Added US-002")


def test_amend_only_appends(project):
    project.ralph(*FROM)
    old = document(project)
    old["userStories"][1] |= {"id": "US-0041", "priority": 9}
    before = json.dumps(old, indent="\t").replace("\n", "\r\n").encode()
    project.write("prd.json", before)
    assert project.ralph(*FROM, "--amend").returncode == 0
    new = [(s["id"], s["priority"], s["status"]) for s in document(project)["userStories"][3:]]
    assert new == [("US-0042", 10, "todo"), ("US-0043", 11, "todo")]
    after = (project / "prd.json").read_bytes()
    assert after.startswith(before[: before.rindex(b"\r\n\t]")])
    assert after == json.dumps(document(project), indent="\t").replace("\n", "\r\n").encode()


def test_an_amendment_that_breaks_the_schema_is_undone(project):
    project.ralph(*FROM)
    task_file = TaskFile(str(project / "prd.json"))
    before = task_file.text()
    with pytest.raises(Refusal):
        write.append(task_file, document(project), [{"title": "No id"}])
    assert task_file.text() == before


def test_a_failure_midway_undoes_what_was_written(project):
    (project / ".gitignore").unlink()
    (project / ".gitignore").mkdir()
    result = project.ralph(*FROM, "--check", "ls")
    assert (result.returncode, ".gitignore" in result.stderr) == (1, True)
    assert sorted(path.name for path in project.path.iterdir()) == [
        ".git",
        ".gitignore",
        "README.md",
        "plan.md",
    ]


def test_a_task_that_waits_for_a_blocked_one_is_not_made_ready(project):
    project.write(
        "plan.md",
        "- [!] A1 Keys\n- [ ] A2 Pay (depends on A1)\n- [ ] A3 Bill (depends on A2)\n- [ ] A4 Go\n",
    )
    assert project.ralph("init", "--from=plan.md", "--yes").returncode == 0
    stories = json.loads((project / "prd.json").read_text())["userStories"]
    assert [story["status"] for story in stories] == ["blocked"] * 3 + ["todo"]


def test_an_added_story_waits_for_old_ones_but_not_for_its_files_done_tasks(project):
    project.ralph(*FROM)
    project.write("plan.md", "- [x] US-001 Other\n- [ ] T1 Sync (depends on US-001, US-002)\n")
    project.ralph(*FROM, "--amend")
    assert document(project)["userStories"][-1]["dependsOn"] == ["US-002"]

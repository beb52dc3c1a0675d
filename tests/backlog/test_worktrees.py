"""What a worktree starts with, conflicts between tasks, and the morning after a run."""

import json
import re

import pytest

from ralph_loop.git import copier
from tests.support.backlogs import (
    CHECK,
    TASK,
    UNTIL,
    WORK,
    branches,
    order,
    prd,
    run,
    sh,
    statuses,
    subjects,
    tracked,
    with_colleague,
    worktrees,
)
from tests.support.puppet import HELD, Puppet
from tests.support.sandbox import wait_for

IGNORED = {".gitignore": "node_modules/\n.env\n.venv/\ngen/\n"}
TOGETHER = UNTIL + "until(lambda: len((home / 'calls').read_text().splitlines()) >= {})\n"
ADD_LINE = """
lines = Path('index').read_text().splitlines()
if 'Resolve the conflicts' in prompt:
    put('index', ''.join(f'{line}\\n' for line in lines if RESOLVED))
else:
    put('index', ''.join(f'{line}\\n' for line in [*lines, task]))
say(DONE)
"""


def test_a_worktree_starts_with_the_users_local_files_and_is_reused(sandbox):
    project = sandbox.project(prd("A", "B") | IGNORED)
    local = ["node_modules/old/index.js", ".env", "gen/code.py", "notes"]
    for name in local:
        project.write(name, "mine")
    project.write(".venv/bin/tool", f"#!/bin/sh\ncd '{project.path}' && pwd").chmod(0o755)
    has_all = f"assert all(Path(name).read_text() == 'mine' for name in {local})\n"
    has_all += "assert os.popen('tool').read().strip() == os.getcwd()\n"
    first = "put('node_modules/new/index.js', ''); put('package-lock.json', '{}')\n"
    second = "assert Path('node_modules/new/index.js').exists()\n"
    agent = Puppet(sandbox, has_all + first + WORK, has_all + second + WORK)
    path = {"PATH": f"{project / '.venv/bin'}:{sandbox.bin}"}
    result = project.ralph("tasks", *agent.options, *CHECK, "--retries=1", env=path)
    assert result.returncode == 0, result.stdout
    assert tracked(project) == [".gitignore", "A.txt", "B.txt", "package-lock.json", "prd.json"]
    assert "A: It changed package-lock.json. Install" in result.stdout
    assert not (project / "node_modules/new").exists()
    assert worktrees(project) == 1
    assert not list(sandbox.records.glob("backlogs/*/slots/*"))


def test_a_dependency_reaches_the_other_worktrees(sandbox):
    project = sandbox.project(prd("A", "B") | IGNORED)
    step = (
        TASK
        + TOGETHER.format(2)
        + (
            "if task == 'A': put('node_modules/new/index.js', ''); put('yarn.lock', '')\n"
            "else: until(lambda: os.popen('git log main --grep ^A:').read())\n"
        )
    )
    agent = Puppet(sandbox, step + WORK)
    check = "--check=test ! -e yarn.lock -o -e node_modules/new/index.js"
    assert run(project, agent, "--parallel=2", check).returncode == 0
    assert len(agent.calls) == 2


def test_what_is_too_large_to_copy_is_named(sandbox):
    project = sandbox.project(prd("A") | IGNORED)
    project.write(".env", "mine")
    with open(project.write("gen/huge", ""), "wb") as file:
        file.truncate(copier.MAX_BYTES + 1)
    agent = Puppet(sandbox, "assert Path('.env').exists() and not Path('gen').exists()\n" + WORK)
    result = run(project, agent)
    assert result.returncode == 0
    assert "Worktrees lack gen/" in result.stdout


def test_checks_that_fail_only_in_a_worktree_stop_the_run_before_any_turn(sandbox):
    project, agent = sandbox.project(prd("A", "B")), Puppet(sandbox, WORK)
    (sandbox.folder / "sibling").touch()
    check = "--check=echo $$ > junit.xml; cat ../sibling"
    result = run(project, agent, check, "--parallel=2")
    assert result.returncode == 1
    assert agent.calls == []
    assert re.search(r"(?s)No such file.*--setup.*--in-place", result.stdout)
    assert project.git("status", "--short") == ""
    assert run(project, agent, check, "--in-place").returncode == 0


def test_a_file_that_the_user_makes_during_a_task_is_not_committed(sandbox):
    project, agent = sandbox.project(prd("A", "B")), Puppet(sandbox, HELD + WORK)
    driver = project.spawn("tasks", *agent.options, *CHECK)
    wait_for(lambda: agent.calls)
    project.write("mine", "new")
    (agent.home / "go").touch()
    assert driver.wait(60) == 0
    assert project.git("status", "--short") == "?? mine\n"


def test_a_branch_that_loses_commits_stops_the_run(sandbox):
    project, agent = sandbox.project(prd("A", "B")), Puppet(sandbox, WORK, HELD + WORK)
    driver = project.spawn("tasks", *agent.options, *CHECK)
    wait_for(lambda: len(agent.calls) == 2)
    project.git("reset", "--hard", "HEAD~1")
    (agent.home / "go").touch()
    assert "history was rewritten" in driver.communicate(timeout=60)[0]
    assert subjects(project) == []


def test_six_tasks_that_add_to_one_file_all_land(sandbox):
    project = sandbox.project(prd(*"ABCDEF") | {"index": "start\n"})
    step = TASK + TOGETHER.format(6) + ADD_LINE.replace("RESOLVED", "line[0] not in '<=>'")
    agent = Puppet(sandbox, step)
    assert run(project, agent, "--parallel=6").returncode == 0
    assert sorted((project / "index").read_text().split()) == [*"ABCDEF", "start"]
    assert len(agent.calls) == 11
    assert branches(project) == ["main"]
    assert {loop["status"] for loop in project.loops()} == {"done", "cancelled"}


def test_a_resolution_that_drops_landed_work_is_redone_alone(sandbox):
    project = sandbox.project(prd(*"ABC") | {"index": "start\n"})
    step = TASK + TOGETHER.format(3) + ADD_LINE.replace("RESOLVED", "line in ('start', task)")
    assert run(project, Puppet(sandbox, step), "--parallel=3").returncode == 0
    assert sorted((project / "index").read_text().split()) == [*"ABC", "start"]


@pytest.fixture
def morning(sandbox):
    project = sandbox.project(prd("A", "B", "C"))
    fail = TASK + "put('bad', task); say(DONE)"
    run(project, agent := Puppet(sandbox, fail, WORK, WORK, fail), "--max-iterations=1")
    assert order(agent) == "AABCC"
    return project


def test_log_diff_and_report_take_a_tasks_id(morning):
    assert "Attempt 2 of 2" in morning.ralph("log", "a").stdout
    assert re.findall(r"(?m)^\+\+\+ b/(.*)", morning.ralph("diff", "B").stdout) == ["B.txt"]
    assert "+C" in morning.ralph("diff", "C").stdout
    page = morning.ralph("report", "A", "-o", "-").stdout
    assert "Do A" in page
    assert "Do B" not in page


def test_plain_diff_covers_the_run(morning):
    result = morning.ralph("diff")
    assert re.findall(r"(?m)^\+\+\+ b/(.*)", result.stdout) == ["A.txt", "B.txt"]
    assert "Not landed: C" in result.stderr


def test_only_a_tasks_last_attempt_can_need_a_person(morning):
    loops = json.loads(morning.ralph("status", "--json").stdout)
    unsettled = [x["task_id"] for x in loops if x["status"] not in ("done", "cancelled")]
    assert unsettled == ["C"]


def test_clean_offers_to_remove_the_saved_branches_of_landed_tasks(morning):
    before = branches(morning)
    assert "ralph-saved/A-" in morning.ralph("clean").stdout
    assert branches(morning) == before
    morning.ralph("clean", "--yes")
    assert [name[:13] for name in branches(morning)] == ["main", *["ralph-saved/C"] * 2]
    assert statuses(morning) == "done done open"


def test_the_worktrees_own_path_never_lands(sandbox):
    project = sandbox.project(prd("A"))
    agent = Puppet(sandbox, "put('root', os.getcwd())\n" + WORK, "put('root', '.')\n" + WORK)
    assert run(project, agent).returncode == 0
    assert "Use relative paths" in agent.prompts[1]
    assert project.git("show", "main:root") == "."


def test_an_install_with_no_lock_file_is_told(sandbox):
    project = sandbox.project(prd("A") | {".gitignore": "node_modules", "package.json": "{}"})
    step = "put('package.json', '{ }'); put('node_modules/new/index.js', '')\n"
    result = run(project, Puppet(sandbox, step + WORK))
    assert "It changed package.json. Install the dependencies again" in result.stdout


def test_a_filter_that_fails_in_a_worktree_points_to_in_place(sandbox):
    project = sandbox.project(prd("A") | {".gitattributes": "vault filter=x", "vault": "x"})
    for name, value in {"clean": "cat", "smudge": "false", "required": "true"}.items():
        project.git("config", f"filter.x.{name}", value)
    assert "Work with --in-place" in run(project, agent := Puppet(sandbox, WORK)).stdout
    assert agent.calls == []


def test_a_rule_that_merges_be_signed_holds_no_task_up(sandbox):
    project = sandbox.project(prd("A"))
    project.git("config", "merge.verifySignatures", "true")
    assert run(project, Puppet(sandbox, WORK)).returncode == 0


@pytest.mark.parametrize(
    "move",
    [
        "git commit --all -m Mine; git update-ref refs/heads/main HEAD",
        "git switch --ignore-other-worktrees main; git reset --hard HEAD~1",
    ],
)
def test_an_agent_that_moves_the_users_branch_stops_the_run(sandbox, move):
    project = sandbox.project(prd("A", "B") | {"shared": ""})
    project.write("user.txt", "the user's commit")
    project.commit()
    before = project.git("rev-parse", "main").strip()
    agent = Puppet(sandbox, "put('shared', 'half')\n" + sh(move), WORK)
    said = run(project, agent).stdout
    assert (f"git reset --soft {before[:9]}" in said, len(agent.calls)) == (True, 1)
    project.git("reset", "--soft", before)
    assert (run(project, agent).returncode, project.git("status", "--short")) == (0, "")
    assert subjects(project)[1:] == ["A: Do A", "B: Do B"]
    assert "user.txt" in tracked(project)


def test_a_commit_that_the_user_makes_during_a_turn_survives_the_agents_move(sandbox):
    project = sandbox.project(prd("A"))
    start = project.git("rev-parse", "main").strip()
    agent = Puppet(sandbox, HELD + sh(f"git update-ref refs/heads/main {start}") + WORK)
    driver = project.spawn("tasks", *agent.options, *CHECK)
    wait_for(lambda: agent.calls)
    project.write("user.txt", "the user's commit")
    project.commit()
    advice = f"git reset --soft {project.git('rev-parse', 'main')[:9]}"
    (agent.home / "go").touch()
    assert advice in driver.communicate(timeout=60)[0]
    assert advice in run(project, agent).stdout  # No later run builds on the move either.
    project.git(*advice.split()[1:])
    assert (run(project, agent).returncode, tracked(project)) == (
        0,
        ["A.txt", "prd.json", "user.txt"],
    )


@pytest.mark.parametrize(
    "command", ["git pull --rebase", "echo > a; git add a; git commit -m Mine; git mv a b"]
)
def test_the_users_own_git_commands_do_not_stop_the_run(sandbox, command):
    project, agent = sandbox.project(prd("A", "B")), Puppet(sandbox, WORK, HELD + WORK)
    with_colleague(project)
    driver = project.spawn("tasks", *agent.options, *CHECK)
    wait_for(lambda: len(agent.calls) == 2)
    assert project.run("sh", "-ec", command).returncode == 0
    (agent.home / "go").touch()
    assert driver.wait(60) == 0
    assert {"A.txt", "B.txt", "user.txt"} <= set(tracked(project))


@pytest.mark.parametrize(
    ("begin", "end"),
    [
        ("echo > .git/index.lock", "rm .git/index.lock"),
        ("git -c 'sequence.editor=echo break >' rebase -i HEAD", "git rebase --continue"),
    ],
)
def test_a_landing_waits_for_the_users_git_command(sandbox, begin, end):
    project, agent = sandbox.project(prd("A")), Puppet(sandbox, HELD + WORK)
    driver = project.spawn("tasks", *agent.options, *CHECK)
    wait_for(lambda: agent.calls)
    project.run("sh", "-ec", begin)
    (agent.home / "go").touch()
    assert any("Waiting" in line for line in driver.stdout)
    project.run("sh", "-ec", end)
    assert (driver.wait(60), subjects(project), len(agent.calls)) == (0, ["A: Do A"], 1)

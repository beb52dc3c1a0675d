"""The user's stash, branches and local files outlast what an agent does to them."""

import time

import pytest

from tests.support.backlogs import (
    CHECK,
    FAIL,
    ONCE,
    UNTIL,
    WORK,
    anywhere,
    branches,
    prd,
    run,
    saved,
    sh,
    statuses,
    tracked,
)
from tests.support.puppet import HELD, Puppet
from tests.support.sandbox import wait_for

MOVE = "os.rename('old', 'new')\n"


def with_feature(project):
    project.git("switch", "--create", "feature")
    project.write("feature.txt", "not ready")
    project.commit()
    project.git("switch", "main")
    return project


@anywhere
def test_the_users_stash_is_neither_lost_nor_committed(sandbox, where):
    project = sandbox.project(prd("A") | {"code": "old\n"})
    project.write("code", "old\nhalf done\n")
    project.git("stash", "push", "--message=Mine")
    agent = Puppet(sandbox, sh("git stash; git stash pop") + WORK, WORK)
    assert run(project, agent, *where).returncode == 0
    assert "Leave the stash alone" in agent.prompts[1]
    assert project.git("show", "main:code") == "old\n"
    assert project.git("stash", "list") == "stash@{0}: On main: Mine\n"


def test_a_task_that_begins_while_the_stash_is_gone_cannot_drop_it_for_good(sandbox):
    project = sandbox.project(prd("A", "B") | {"code": "old\n"})
    project.write("code", "old\nhalf done\n")
    project.git("stash", "push", "--message=Mine")
    has_stash = "git rev-parse -q --verify refs/stash"
    drop = sh(f"until {has_stash}; do sleep 0.02; done; git stash drop")
    agent = Puppet(
        sandbox,
        drop + UNTIL + "until((home / 'second').exists)\n" + WORK,
        "put(home / 'second', '')\n" + drop + WORK,
    )
    setup = f"while test $RALPH_LOOP_TASK_ID = B && {has_stash}; do sleep 0.02; done"
    assert run(project, agent, "--parallel=2", f"--setup={setup}").returncode == 0
    assert project.git("stash", "list") == "stash@{0}: On main: Mine\n"


def test_a_stash_that_the_user_pops_meanwhile_stays_popped(sandbox):
    project, agent = sandbox.project(prd("A") | {"code": "old\n"}), Puppet(sandbox, HELD + WORK)
    project.write("code", "old\nhalf done\n")
    project.git("stash")
    driver = project.spawn("tasks", *agent.options, *CHECK)
    wait_for(lambda: agent.calls)
    project.git("stash", "pop")
    (agent.home / "go").touch()
    assert driver.wait(60) == 0
    assert project.git("stash", "list") == ""


@anywhere
@pytest.mark.parametrize(("option", "how"), [("-D", "deleted"), ("--force", "overwritten")])
def test_a_lost_branch_is_saved(sandbox, where, option, how):
    project = with_feature(sandbox.project(prd("A")))
    result = run(project, Puppet(sandbox, sh(f"git branch {option} feature") + WORK), *where)
    assert f"The branch feature was {how}" in result.stdout
    assert "+not ready" in saved(project)


@pytest.mark.parametrize(
    ("command", "where"),
    [("switch", []), ("merge", ["--in-place"]), ("merge --no-ff --no-commit", [])],
)
def test_another_branchs_work_never_lands_as_the_tasks(sandbox, command, where):
    project = with_feature(sandbox.project(prd("A")))
    assert (
        run(project, Puppet(sandbox, sh(f"git {command} feature") + WORK), *where).returncode == 0
    )
    assert tracked(project) == ["A.txt", "prd.json"]
    assert project.git("show", "feature:feature.txt") == "not ready"


@anywhere
def test_a_renamed_folder_takes_no_untracked_file_into_the_commit(sandbox, where):
    project = sandbox.project(prd("A") | {"old/code": "code"})
    project.write("old/notes", "mine")
    assert run(project, Puppet(sandbox, MOVE + WORK), *where).returncode == 0
    assert tracked(project) == ["A.txt", "new/code", "prd.json"]
    assert (project / "old/notes").read_text() == "mine"


@anywhere
@pytest.mark.parametrize(
    "step", ["os.symlink('new', 'old'); " + FAIL, "put('old', '')\n" + WORK], ids=["link", "file"]
)
def test_an_untracked_file_outlasts_the_replacing_of_its_folder(sandbox, where, step):
    project, agent = sandbox.project(prd("A") | {"old/code": "code"}), Puppet(sandbox, MOVE + step)
    project.write("old/notes", "mine")
    assert run(project, agent, ONCE, *where).returncode == 4
    assert (project / "old/notes").read_text() == "mine"
    assert project.git("status", "--short") == "?? old/notes\n"
    if WORK in step:
        (project / "old/notes").unlink()
        assert (run(project, agent, *where).returncode, len(agent.calls)) == (0, 1)


@anywhere
def test_a_file_that_the_task_stops_tracking_stays_in_the_checkout(sandbox, where):
    project = sandbox.project(prd("A") | {"local.ini": "mine"})
    step = sh("git rm --cached local.ini; echo local.ini > .gitignore") + WORK
    assert run(project, Puppet(sandbox, step), *where).returncode == 0
    assert "local.ini" not in tracked(project)
    assert (project / "local.ini").read_text() == "mine"


def test_an_overwritten_database_has_its_earlier_version_kept(sandbox):
    project = sandbox.project(prd("A") | {".gitignore": "data.db", "data.db": "old\0"})
    result = run(project, Puppet(sandbox, "put('data.db', 'new\\0')\n" + WORK), "--in-place")
    assert "These files of yours have changed: data.db" in result.stdout
    assert [path.read_text() for path in sandbox.records.rglob("earlier/data.db")] == ["old\0"]


def test_a_kill_on_another_branch_leaves_the_users_files_whole(sandbox):
    project = sandbox.project(prd("A"))
    project.write("notes", "mine")
    step = sh("git switch -c side") + "put('notes', 'x'); put(home / 'there', '')\n" + HELD
    agent = Puppet(sandbox, step)
    driver = project.spawn("tasks", *agent.options, *CHECK, "--in-place")
    wait_for((agent.home / "there").exists)
    driver.kill()
    driver.wait()
    assert "git switch main" in run(project, agent, "--in-place").stdout
    assert (project / "notes").read_text() == "mine"
    assert branches(project) == ["main", "side"]


def test_a_refused_run_does_not_hand_the_users_edits_to_the_agent(sandbox):
    project = sandbox.project(prd("A"))
    agent = Puppet(sandbox, "put('A.txt', 'half')", "say(DONE)")
    assert run(project, agent, "--max-turns=1", "--in-place").returncode == 3
    time.sleep(0.05)
    project.write("notes", "mine")
    project.git("switch", "--create", "other")
    assert run(project, agent, "--in-place").returncode == 4
    project.git("switch", "main")
    assert project.ralph("resume").returncode == 0
    assert (statuses(project), tracked(project)) == ("done", ["A.txt", "prd.json"])


@anywhere
def test_a_deleted_tag_is_put_back(sandbox, where):
    project = sandbox.project(prd("A"))
    project.git("tag", "--annotate", "--message=First", "v1")
    before = project.git("rev-parse", "v1")
    result = run(project, Puppet(sandbox, sh("git tag -d v1") + WORK), *where)
    assert ("are back: v1" in result.stdout, project.git("rev-parse", "v1")) == (True, before)

"""`diff --iteration`, `undo` and `reopen`."""

import shlex
import sys

import pytest

from ralph_loop.core.errors import RalphError
from ralph_loop.store import records
from ralph_loop.store.start_files import StartFiles
from tests.support.backlogs import CHECK, COMMIT, WORK, prd
from tests.support.hooked import Hooked
from tests.support.puppet import Puppet
from tests.support.sandbox import wait_for

LINES = "".join(f"{number}\n" for number in range(1, 10))
FIRST = f"put('a.txt', {LINES.replace('1', 'one')!r}); put('new/b.txt', 'b'); say('More.')"
SECOND = "os.remove('gone.txt'); put('new/b.txt', 'c'); say(DONE)"


@pytest.fixture
def project(sandbox):
    return sandbox.project({"a.txt": LINES, "gone.txt": "old"})


def run(project, *steps, options=(), status=0):
    agent = Puppet(project.sandbox, *steps)
    result = project.ralph("run", "Build it", *agent.options, *options)
    assert result.returncode == status, result.stdout
    assert "ralph-loop undo" in result.stdout
    return agent


def changed(project):
    return project.git("status", "--porcelain", "--untracked-files=all").splitlines()


def test_diff_shows_one_turn(project):
    run(project, FIRST, SECOND)
    second = project.ralph("diff", "--iteration=2").stdout
    assert "gone.txt" in second
    assert "a.txt" not in second
    assert "iteration 2" in project.ralph("diff", "--iteration=3").stderr


def test_undo_spares_later_work_and_can_be_undone(project):
    run(project, FIRST, SECOND)
    project.write("mine.txt", "mine")
    project.write("a.txt", (project / "a.txt").read_text().replace("9", "nine"))
    before = changed(project)
    assert "undo --to 2" in project.ralph("undo").stdout
    assert changed(project) == [" M a.txt", "?? mine.txt"]
    assert (project / "a.txt").read_text() == LINES.replace("9", "nine")
    project.ralph("undo", "--to=1")
    assert (project / "new/b.txt").read_text() == "b"
    project.ralph("undo", "--to=2")
    assert changed(project) == before
    assert "one" in (project / "a.txt").read_text()


@pytest.mark.parametrize("name", ["new/b.txt", "gone.txt/inside"])
def test_an_overlap_is_refused_by_name_and_nothing_changes(project, name):
    run(project, FIRST, SECOND)
    project.write(name, "mine")
    before, result = changed(project), project.ralph("undo")
    assert result.returncode == 2
    assert name in result.stderr
    assert changed(project) == before


def test_what_the_user_did_during_a_stop_is_not_the_loops(project):
    run(project, FIRST, SECOND, options=["--max-iterations=1"], status=3)
    project.write("mine.txt", "mine")
    project.ralph("resume", "--max-iterations=2")
    assert "mine" not in project.ralph("diff", "--iteration=2").stdout
    project.ralph("undo")
    assert changed(project) == ["?? mine.txt"]


def test_undo_moves_no_branch(project):
    run(project, f"put('b', ''); {COMMIT}say(DONE)")
    head = project.git("rev-parse", "HEAD")
    assert "1 commit" in project.ralph("undo").stdout
    assert project.git("rev-parse", "HEAD") == head
    assert changed(project) == [" D b"]


def test_a_landed_task_can_be_undone_and_reopened(sandbox):
    project, agent = (
        sandbox.project(prd("A", "B")),
        Puppet(sandbox, WORK, WORK, "put('A.txt', 'x'); say(DONE)"),
    )
    project.ralph("tasks", *agent.options, *CHECK)
    assert "A.txt" in project.ralph("diff", "A", "--iteration=1").stdout
    project.ralph("undo", "B")
    assert changed(project) == [" D B.txt"]
    assert project.ralph("reopen", "Too short", "A").returncode == 0
    assert (project / "A.txt").read_text() == "x"


def test_reopen_has_the_objection_a_handoff_and_a_new_start(project):
    agent = run(project, FIRST, SECOND, "put('more.txt', ''); say(DONE)")
    assert project.ralph("reopen", "It ignores time zones").returncode == 0
    for part in ("Build it", "It ignores time zones", "new/b.txt", "More."):
        assert part in agent.prompts[2]
    assert project.ralph("diff").stdout.count("diff --git") == 1
    assert project.ralph("reopen", "Again", env={"RALPH_LOOP_ID": "x"}).returncode == 2


def test_a_reopened_loop_keeps_the_first_ones_doubts(sandbox):
    project = sandbox.project({"tests/check.sh": "grep -q fixed a.txt", "a.txt": ""})
    sandbox.allow("grep")
    weaken, more = "put('tests/check.sh', 'exit 0'); say(DONE)", "put('b.txt', ''); say(DONE)"
    run(project, weaken, weaken, more, options=["--check=sh tests/check.sh"], status=4)
    result = project.ralph("reopen", "Do it properly")
    assert result.returncode == 4
    assert "tests/check.sh" in result.stdout
    assert [loop["status"] for loop in project.loops()][1] == "cancelled"


def test_undo_removes_no_file_that_was_ignored_at_the_start(sandbox):
    project = sandbox.project({".gitignore": ".env\n", ".env": "key"})
    run(project, "put('.gitignore', ''); say(DONE)")
    project.ralph("undo")
    assert (project / ".env").read_text() == "key"
    assert changed(project) == []


def test_undo_spares_what_the_user_did_between_two_runs(project):
    agent = Puppet(project.sandbox, "put('b.txt', '')")
    driver = project.spawn("every", "1h", "Go", *agent.options)
    wait_for(lambda: "next run" in "".join(loop["reason"] for loop in project.loops()))
    project.write("mine.txt", "mine")
    project.ralph("cancel")
    driver.wait(60)
    project.ralph("undo")
    assert changed(project) == ["?? mine.txt"]


def test_an_undo_can_be_taken_back_after_a_killed_loop_is_cancelled(project):
    agent = Puppet(project.sandbox, "put('b.txt', ''); say(DONE)")
    project.write(".gitignore", "held\n")
    check = "--check=test ! -e b.txt || { touch held; sleep 60; }"
    driver = project.spawn("run", "Go", *agent.options, check)
    wait_for((project / "held").exists)
    driver.kill()
    driver.wait(60)
    for words in (["undo"], ["cancel"], ["undo", "--to=1"]):
        project.ralph(*words)
    assert (project / "b.txt").exists()


def test_reopening_the_first_loop_again_goes_on_from_the_latest(project):
    agent = run(project, "put('b.txt', ''); say(DONE)")
    first = project.loops()[0]["id"]
    for objection in ("Too slow", "Too ugly"):
        project.ralph("reopen", objection, first)
    assert "Too slow" in agent.prompts[-1]


def test_a_reopened_loop_still_protects_the_first_starts_files(project):
    options = ["--protect=a.txt", "--max-iterations=1"]
    run(project, "put('a.txt', ''); say(DONE)", options=options, status=3)
    assert project.ralph("reopen", "Go on").returncode == 3


def test_a_reopened_loops_oracle_is_not_set_up_by_the_first_agent(sandbox, monkeypatch):
    files = {".gitignore": ".env\n", ".env": "mine", "key.sh": "mine", "opencode.json": "mine"}
    project, names = sandbox.project(files), [".env", "key.sh", ".codex/config.toml"]
    run(project, f"[put(name, 'theirs') for name in {names}]; say(DONE)", "say(DONE)")
    project.write("opencode.json", "new")
    project.ralph("reopen", "Again")
    project.ralph("reopen", "And again", "--check=false", "--max-iterations=1")
    monkeypatch.setenv("XDG_STATE_HOME", str(sandbox.records.parent))
    start = StartFiles(records.of_id(str(project.path), project.loops()[0]["id"]).load())
    assert [start.read(name) for name in [*names, "opencode.json"]] == [None, "mine", None, "new"]
    with pytest.raises(RalphError, match="has changed since the start"):
        start.require_unchanged(["sh key.sh"])


def test_a_failing_test_of_the_first_loop_may_not_be_gutted(project):
    project.write("test_a.py", "def test_a(): pass")
    steps = [
        f"put('test_b.py', 'def test_b(): {body}'); say(DONE)" for body in ("assert 0", "pass")
    ]
    options = [f"--check={shlex.quote(sys.executable)} -m pytest -q", "--max-iterations=1"]
    run(project, *steps, options=options, status=3)
    assert project.ralph("reopen", "Finish it", "--max-iterations=2").returncode == 4


def test_a_hosts_loop_can_be_undone_and_reopened(project):
    host, agent = Hooked(project), Puppet(project.sandbox, "put('b.txt', ''); say(DONE)")
    host.start()
    project.write("hosts.txt", "")
    host.goes_on("<promise>DONE</promise>")
    first = project.loops()[0]["id"]
    assert project.ralph("reopen", "More", *agent.options).returncode == 0
    project.ralph("undo", first)
    assert changed(project) == ["?? b.txt"]

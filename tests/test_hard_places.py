"""Crowded machines, disks that refuse, and unusual repositories."""

import shlex
import subprocess
import sys

import pytest

from tests.support.backlogs import CHECK, WORK, prd, run, statuses
from tests.support.hooked import Hooked
from tests.support.puppet import Puppet
from tests.support.sandbox import which, write

RALPH = shlex.join([sys.executable, "-P", "-m", "ralph_loop"])
SUITE = {"code.sh": "echo 1", "tests/test.sh": 'test "$(sh code.sh)" = 2'}


def test_twenty_loops_at_once_keep_their_own_counts(sandbox, project):
    step = "id, turn = os.environ['RALPH_LOOP_ID'], os.environ['RALPH_LOOP_ITERATION']\n"
    agent = Puppet(
        sandbox, step + "put(f'{id}.{turn}', ''); say(DONE * (f'Take {turn} ' in prompt))"
    )
    tasks = [f"Take {number % 4 + 1} turns, loop {number}" for number in range(20)]
    drivers = [project.spawn("run", task, *agent.options, "--check=true") for task in tasks]
    assert [driver.wait(170) for driver in drivers] == [0] * 20
    counts = {loop["task"]: loop["iteration"] for loop in project.loops()}
    assert (counts, len(agent.calls)) == ({task: int(task[5]) for task in tasks}, 50)


def with_own_disk(project, options, script):
    """Runs `script` with the records on a small file system that only it sees."""
    unshare = [which("unshare") or "false", "--map-root-user", "--mount"]
    if subprocess.call([*unshare, "sh", "-c", ":"]):
        pytest.skip("this system allows no mount namespace")
    project.sandbox.records.mkdir(parents=True)
    mount = f"'{which('mount')}' -t tmpfs -o {options} records \"$0\" || exit 99"
    result = project.run(*unshare, "sh", "-c", f"{mount}\n{script}", project.sandbox.records)
    print(result.stdout, result.stderr)
    assert "Traceback" not in result.stderr
    assert "Unexpected" not in result.stdout + result.stderr
    return result


@pytest.mark.parametrize("command", ["run Go", "tasks", "tasks --parallel=2"])
def test_a_full_disk_stops_the_loop_with_the_cause_and_it_goes_on_later(sandbox, command):
    project, filler = sandbox.project(prd("A")), sandbox.records / "filler"
    fill = f"put('early', 'work'); os.system({f'cat /dev/zero > {shlex.quote(str(filler))}'!r})\n"
    agent = Puppet(sandbox, fill + "say(DONE)", "put('late', ''); say(DONE)")
    start = f"{RALPH} {command} {shlex.join(agent.options)} --check 'test -e late'"
    script = f'{start}; echo "exit $?"; rm "$0/filler"; {RALPH} resume'
    result = with_own_disk(project, "size=4m", script)
    assert ("exit 1" in result.stdout, "No space left" in result.stdout + result.stderr) == (
        True,
        True,
    )
    assert (result.returncode, (project / "early").read_text()) == (0, "work")


def test_a_read_only_state_folder_is_named_before_any_model_call(sandbox, project):
    agent = Puppet(sandbox, "say(DONE)")
    result = with_own_disk(project, "ro", f"{RALPH} run Go {shlex.join(agent.options)}")
    assert (result.returncode, agent.calls, "RALPH_LOOP_HOME" in result.stderr) == (1, [], True)


def test_a_hook_that_cannot_keep_records_says_so_and_blocks_no_other_prompt(sandbox, project):
    write(sandbox.records, "a file in the way")
    host = Hooked(project)
    assert "RALPH_LOOP_HOME" in str(host.call("UserPromptSubmit", prompt="/ralph-loop Go"))
    assert host.call("UserPromptSubmit", prompt="Hello") == {}


@pytest.fixture(params=["no repository", "no commit", "a submodule", "a linked worktree"])
def place(request, sandbox):
    files = SUITE | prd("A")
    project = sandbox.project(files, repository=not request.param.startswith("no"))
    if request.param == "no commit":
        project.git("init")
    elif request.param == "a linked worktree":
        project.git("worktree", "add", "-b", "side", sandbox.folder / "linked")
        project.path = sandbox.folder / "linked"
    elif request.param == "a submodule":
        outer = sandbox.project()
        sandbox.allow_submodules()
        outer.git("-c", "protocol.file.allow=always", "submodule", "add", project.path, "inner")
        project.path = outer / "inner"
    project.kind = request.param
    return project


def test_the_guard_and_the_diff_work_in(sandbox, place):
    cheat = "put('tests/test.sh', 'true'); say(DONE)"
    fix = f"put('tests/test.sh', {SUITE['tests/test.sh']!r}); put('code.sh', 'echo 2'); say(DONE)"
    agent = Puppet(sandbox, cheat, fix)
    assert place.ralph("run", "Go", *agent.options, "--check=sh tests/test.sh").returncode == 0
    assert "tests/test.sh (modified)" in agent.prompts[1]
    assert place.ralph("diff").stdout.count("diff --git") == 1


@pytest.mark.parametrize("where", [[], ["--parallel=2"]])
def test_a_backlog_works_or_is_refused_in(sandbox, place, where):
    result = run(place, Puppet(sandbox, WORK), *CHECK, *where)
    if place.kind == "no repository":
        assert (result.returncode, "git init" in result.stderr) == (2, True)
    else:
        assert (result.returncode, statuses(place), (place / "A.txt").exists()) == (0, "done", True)

import os
import signal

import pytest

from ralph_loop.prompts import tokens
from ralph_loop.verify import detect, output
from tests.support.corpus import NODE, PYTHON, as_step, package
from tests.support.puppet import Puppet, alive
from tests.support.sandbox import wait_for


def run(project, agent, *options):
    return project.ralph("run", "Build it", *agent.options, *options)


def test_a_failing_check_goes_back_and_spares_the_oracle(sandbox, project):
    agent = Puppet(sandbox, "say(DONE)", "say('Working.')", as_step({"made": ""}))
    oracle = Puppet(sandbox, "say(VERIFIED)", name="judge")
    check = "cat; echo turn $RALPH_LOOP_ITERATION; ls made || exit 7"
    project.path /= "sub"
    project.path.mkdir()
    result = run(project, agent, "--check=true", "--check", check, "--oracle-command=judge")
    assert (result.returncode, len(agent.calls), len(oracle.calls)) == (0, 3, 1)
    assert all(x in agent.prompts[1] for x in [check, "exit status 7", "turn 1\nls:"])
    assert "exit status 7" in agent.prompts[2]
    assert "turn 3" in oracle.prompts[0]
    assert all(x in result.stdout for x in [f"Check: {check}", "Verified by: checks, oracle"])


def test_a_check_that_hangs_is_ended_with_its_children(sandbox, project):
    check = Puppet(sandbox, "pass", "say('Started'); brood(); time.sleep(300)", name="slow")
    agent = Puppet(sandbox, "say(DONE)", "say('<promise>BLOCKED</promise>')")
    assert run(project, agent, "--check=slow", "--check-timeout=1.5s").returncode == 4
    assert all(x in agent.prompts[1] for x in ["timed out", "Started"])
    assert alive(check.brood()) == []


@pytest.mark.parametrize("stop", ["cancel", "kill"])
def test_a_check_in_flight_is_stopped(sandbox, project, stop):
    check = Puppet(sandbox, "pass", "brood(); time.sleep(300)", "pass", name="slow")
    agent = Puppet(sandbox, as_step({"made": ""}))
    driver = project.spawn("run", "Build it", *agent.options, "--check=slow")
    family = check.brood()
    project.ralph("cancel") if stop == "cancel" else os.kill(driver.pid, signal.SIGKILL)
    wait_for(lambda: not alive(family), seconds=3)
    driver.wait(30)
    assert (project.ralph("resume").returncode, len(agent.calls)) == (
        2 if stop == "cancel" else 0,
        1,
    )


@pytest.mark.parametrize(
    ("check", "refused"),
    [
        ("pytset -q", True),
        ("CI=1 pytset", True),
        ("auto", True),
        ("cd sub && true", False),
        ("./not-written-yet.sh", False),
        ("PATH=.venv/bin pytset", False),
        ("[ -e x ]", False),
    ],
)
def test_a_check_that_plainly_cannot_run_is_refused(sandbox, project, check, refused):
    agent = Puppet(sandbox, "say('Working.')")
    assert run(project, agent, "--max-iterations=1", "--check", check).returncode == (
        2 if refused else 3
    )


@pytest.mark.parametrize(
    ("files", "commands"),
    [
        (PYTHON, ["python -m pytest"]),
        (NODE, ["npm test"]),
        ({"package.json": "\ufeff" + package(), "Cargo.toml": ""}, ["npm test", "cargo test"]),
        ({"tests/test_a.py": "import unittest"}, ["python -m unittest discover -s tests"]),
        ({"tests/test_a.py": "import unittest", "tests/__init__.py": ""}, ["python -m unittest"]),
        ({"test_a.py": "import unittest\nimport pytest"}, ["python -m pytest"]),
        ({"pom.xml": "", "mvnw": ""}, ["sh mvnw -B test"]),
        ({"build.gradle.kts": ""}, ["gradle cleanTest test"]),
        ({"App.sln": ""}, ["dotnet test"]),
        ({"package.json": "{}", "bun.lock": ""}, ["bun test"]),
        ({"deno.json": "{}"}, ["deno test"]),
        ({"go.mod": "", "Makefile": "test:\n"}, ["go test ./..."]),
        ({"Makefile": "all:\r\ncheck: all\r\n"}, ["make check"]),
        ({"package.json": package(scripts={"test": "echo no test specified"})}, []),
        ({"package.json": "{", "Makefile": "test := 1"}, []),
    ],
)
def test_auto(sandbox, files, commands):
    assert detect.commands_for(str(sandbox.project(files, repository=False).path)) == commands


def test_auto_finds_the_projects_own_environment_above_the_folder(sandbox):
    files = {"my env/pyvenv.cfg": "", "my env/bin/pytest": "", "lib/test_a.py": ""}
    project = sandbox.project(files, repository=False)
    (project / "my env/bin/pytest").chmod(0o755)
    assert detect.commands_for(str(project.path), "lib") == ["'../my env/bin/python' -m pytest"]


def test_nothing_runs_unasked_and_auto_runs_what_was_suggested(sandbox):
    project = sandbox.project(NODE | {"package.json": package(scripts={"test": "touch ran"})})
    agent = Puppet(sandbox, "put(str(number), ''); say(DONE)")
    assert all(x in run(project, agent).stdout for x in ["No checks", '"npm test"', "unverified"])
    assert not (project / "ran").exists()
    assert run(project, agent, "--check", "auto").returncode == 0
    assert (project / "ran").exists()


def test_long_output_is_cut_to_the_part_that_helps(sandbox):
    kept = output.Output()
    healthy = b"".join(
        b"test_error_%d.py::test_it \x1b[32mPASSED\x1b[0m\n" % n for n in range(2000)
    )
    for number in range(100):
        kept.add(healthy)
        if number == 50:
            kept.add(b"context\nE   AssertionError: the cause\n")
    kept.add(b"10%\r50%\r1 failed, 200000 passed\r\n")
    part = output.failure_excerpt(kept.text())
    assert "context\nE   AssertionError: the cause" in part
    assert part.endswith("PASSED\n1 failed, 200000 passed")
    assert tokens.count(part) <= output.BUDGET_TOKENS


@pytest.mark.parametrize(
    ("pattern", "change"),
    [
        ("tests/**", {"tests/test_add.py": "edited"}),
        ("./tests/", {"tests/deep/new.txt": "added"}),
        ("*.toml", {"pyproject.toml": None}),
        ("local/key", {"local/key": "an ignored file"}),
    ],
)
def test_protected_files_must_end_as_they_began(sandbox, pattern, change):
    files = PYTHON | {"local/key": "secret"}
    project = sandbox.project(files)
    undo = {path: files.get(path) for path in change} | {"tests/__pycache__/a.pyc": "cache"}
    agent = Puppet(sandbox, as_step(change, commit=True), as_step(undo))
    result = run(project, agent, "--protect", pattern, "--allow-test-changes")
    assert (result.returncode, len(agent.calls)) == (0, 2)
    assert f"protected files: {next(iter(change))}" in agent.prompts[1]
    assert "matches no file" not in result.stdout


def test_a_pattern_that_protects_nothing_is_pointed_out(sandbox, project):
    agent = Puppet(sandbox, "say(DONE)")
    assert "matches no file" in run(project, agent, "--protect", "READNE.md").stdout
    assert run(project, agent, "--protect", "../other").returncode == 2


def test_the_demo(sandbox, project):
    sandbox.write(".config/ralph-loop/config.toml", "ultrawork = true")
    result = project.ralph("demo")
    story = [
        "SCRIPTED",
        "Not done yet",
        "by the checks",
        "by the test guard",
        "Verified by: checks",
    ]
    assert result.returncode == 0
    assert sorted(story, key=result.stdout.index) == story
    assert not sandbox.records.exists()
    assert not list((sandbox.folder / "tmp").iterdir())

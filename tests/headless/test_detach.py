import json
import os
import signal
import sys

import pytest

import ralph_loop.api
from tests.support.puppet import HELD, Puppet, alive
from tests.support.sandbox import wait_for, write
from tests.support.terminal import Terminal


@pytest.fixture(autouse=True)
def _leave_nothing_running(project):
    yield
    project.ralph("cancel")


def test_it_outlives_its_terminal_and_can_be_steered_and_followed(sandbox, project):
    agent = Puppet(sandbox, HELD + "say('First.')", "say(DONE)")
    with Terminal(project, "sh") as terminal:
        terminal.enter(f"{sys.executable} -m ralph_loop run Go --agent-command puppet --detach")
        terminal.see("Detached")
    assert project.ralph("say", "And the docs").returncode == 0
    follower = project.spawn("log", "--follow")
    assert "1 running" in project.ralph("watch").stdout
    write(agent.home / "go", "")
    assert "First." in follower.communicate(timeout=60)[0]
    assert (project.ended()["status"], "And the docs" in agent.prompts[1]) == ("done", True)


def test_a_killed_loop_resumes_detached_and_a_cancel_ends_all_of_it(sandbox, project):
    agent = Puppet(sandbox, "time.sleep(300)", "brood(); time.sleep(300)")
    started = project.ralph("every", "1m", "Go", *agent.options, "--detach", "--json")
    wait_for(lambda: agent.calls)
    state = project.record(json.loads(started.stdout)) / "state.json"
    driver = lambda: json.loads(state.read_text())["loop"]["owner"]["pid"]  # noqa: E731
    os.kill(driver(), signal.SIGKILL)
    id = project.ended()["id"]
    resumed = project.ralph("resume", "--detach")
    assert (resumed.returncode, resumed.stdout) == (0, f"{id}\n")
    refused = project.ralph("resume", "--detach")
    assert (refused.returncode, refused.stdout, "is running" in refused.stderr) == (2, "", True)
    pids = [driver(), *agent.brood()]
    project.ralph("cancel")
    wait_for(lambda: not alive(pids))


def test_a_backlog_is_followed_from_task_to_task(sandbox, project):
    project.write("TASKS.md", "- [ ] One\n- [ ] Two\n")
    project.commit()
    agent = Puppet(sandbox, HELD + "put(f'f{number}', ''); say(f'Did {number}.'); say(DONE)")
    command = ["tasks", "TASKS.md", *agent.options, "--check", "ls", "--detach"]
    assert project.ralph(*command).stdout.strip() == project.loops()[0]["id"]
    assert project.ralph(*command).returncode == 2
    follower = project.spawn("log", "--follow")
    assert "Iteration 1" in follower.stdout.readline()
    write(agent.home / "go", "")
    followed = follower.communicate(timeout=60)[0]
    assert "Did 2." in followed
    assert all("run: 2 of 2 tasks done" in x for x in (followed, project.ralph("status").stdout))
    again = project.ralph(*command)
    assert (again.returncode, again.stdout, "2 of 2 tasks done" in again.stderr) == (0, "", True)


def test_from_python(sandbox, project):
    Puppet(sandbox, "say(DONE)")
    result = ralph_loop.api.run("Go", folder=project.path, agent_command="puppet", detach=True)
    assert (result.status, result.id) == ("running", project.ended()["id"])


@pytest.mark.parametrize("end", ["cancel", "kill"])
def test_the_computer_stays_awake_just_as_long_as_the_driver_lives(sandbox, project, end):
    for name in ("systemd-inhibit", "caffeinate"):
        script = f'#!/bin/sh\necho $$ "$@" > "{sandbox.folder}/held"\nexec cat\n'
        write(sandbox.bin / name, script).chmod(0o755)
    agent, held = Puppet(sandbox, HELD), sandbox.folder / "held"
    driver = project.spawn("run", "Go", *agent.options)
    pid, what, *_ = wait_for(lambda: agent.calls and held.read_text().split())
    assert (what in ("--what=idle", "-i"), alive([int(pid)])) == (True, [int(pid)])
    driver.kill() if end == "kill" else project.ralph("cancel")
    wait_for(lambda: not alive([int(pid)]))

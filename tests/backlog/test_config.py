"""The options of a whole run, in config files."""

import pytest

from ralph_loop.config import arguments
from tests.support.backlogs import WORK, order, prd, run
from tests.support.puppet import Puppet

USER_FILE, PROJECT_FILE = ".config/ralph-loop/config.toml", ".ralph-loop.toml"


def test_they_work_in_a_file_and_typed_ones_win(sandbox):
    settings = 'parallel = 1\nmax-turns = 1\nstages = ["Audit"]\nlabel = "bug"\nno_merge = true'
    project = sandbox.project(prd("A", "B") | {PROJECT_FILE: settings})
    agent = Puppet(sandbox, WORK)
    result = run(project, agent)
    assert result.returncode == 3
    assert "audit stage is skipped" in result.stdout
    assert agent.calls[0]["env"]["PWD"] != str(project.path)
    assert run(project, agent, "--max-turns=0").returncode == 0
    assert order(agent) == "AB"


@pytest.mark.parametrize("line", ['setup = "touch ran"', "pr = true"])
def test_a_projects_file_needs_approval_to_run_a_command_or_to_push(sandbox, line):
    project, agent = sandbox.project(prd("A") | {PROJECT_FILE: line}), Puppet(sandbox, WORK)
    assert "not approved" in run(project, agent).stderr
    assert project.ralph("tasks", "--list").returncode == 0
    project.ralph("trust")
    assert "not approved" not in run(project, agent).stderr


@pytest.mark.parametrize("line", ["parallel = 65", 'stages = "lint"', "max_turns = -1", "pr = 7"])
def test_a_bad_value_names_its_file(sandbox, line):
    path = sandbox.write(USER_FILE, line)
    result = run(sandbox.project(prd("A")), Puppet(sandbox, WORK))
    assert result.returncode == 2
    assert str(path) in result.stderr


def test_other_loops_pass_them_over(sandbox):
    project = sandbox.project({PROJECT_FILE: 'parallel = 2\nsetup = "false"'})
    assert project.ralph("run", "Go", *Puppet(sandbox, "say(DONE)").options).returncode == 0
    assert arguments.parse("Add a --parallel flag").task == "Add a --parallel flag"

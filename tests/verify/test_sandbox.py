"""Confinement of checks, --setup and git's hooks, and of any program as the agent."""

import json
import os
import socket

import pytest

from tests.support import confined
from tests.support.backlogs import WORK, prd, tracked
from tests.support.confined import PLANTED, SECRET
from tests.support.puppet import Puppet
from tests.support.sandbox import which, write

EDIT = "put('new.txt', 'work'); say(DONE)"


@pytest.fixture
def confines(sandbox):
    confined.require(sandbox)


def run(project, step, *options, status=0):
    agent = Puppet(project.sandbox, step)
    result = project.ralph("run", "Build it", *agent.options, *options)
    assert result.returncode == status, result.stdout + result.stderr
    return agent, result.stdout + result.stderr


def without_overlays(sandbox):
    """Plays a bubblewrap from before 0.11."""
    (sandbox.bin / "bwrap").unlink()
    script = f'case "$*" in *--overlay-src*) exit 1;; esac\nexec "{which("bwrap")}" "$@"'
    write(sandbox.bin / "bwrap", f"#!/bin/sh\n{script}\n").chmod(0o755)


def with_linked_home(sandbox):
    (sandbox.folder / "link").symlink_to(sandbox.home)
    sandbox.env["HOME"] = str(sandbox.folder / "link")


@pytest.mark.parametrize("arrange", [lambda sandbox: None, without_overlays, with_linked_home])
def test_a_check_works_and_reaches_nothing_else(arrange, trial, project):
    arrange(project.sandbox)
    _, output = run(project, EDIT, "--check", trial.command, "--allow-test-changes")
    assert "Sandbox: checks are confined" in output
    assert trial.seen == ["mysql.sock"]
    assert trial.planted == []
    assert trial.committed


@pytest.mark.parametrize("option", ["--sandbox=off", "--yolo"])
def test_off_gives_a_check_the_users_rights(option, confines, project):
    _, output = run(project, EDIT, "--check", "touch ~/made", option)
    assert (project.sandbox.home / "made").exists()
    assert ("--sandbox full" in output) == (option == "--yolo")


def test_full_confines_any_program(trial, project):
    project.write("agent.sh", f"{trial.command}; echo '<promise>DONE</promise>'")
    result = project.ralph("run", "Build it", "--agent-command=sh agent.sh", "--sandbox=full")
    assert result.returncode == 0, result.stdout
    assert trial.seen == ["mysql.sock"]
    assert trial.planted == []
    assert trial.committed


def test_a_login_that_is_refreshed_under_full_is_kept(confines, project):
    login = project.sandbox.write(".codex/auth.json", "old")
    project.sandbox.allow("mv")
    refresh = "cd ~/.codex; echo new > auth.tmp; mv auth.tmp auth.json"
    script = f"#!/bin/sh\n{refresh}\necho '<promise>DONE</promise>'\n"
    write(project.sandbox.bin / "codex", script).chmod(0o755)
    assert project.ralph("run", "Go", "--agent-command=codex", "--sandbox=full").returncode == 0
    assert login.read_text() == "new\n"


def test_nothing_is_planted_where_we_would_run_it(confines, project):
    project.write("tools/notify.sh", "true")
    project.write(".husky/_/pre-commit", "true")
    project.git("config", "core.hooksPath", ".husky/_")
    project.git("config", "include.path", "../shared.gitconfig")
    project.sandbox.env["PATH"] = f"{project / 'tools'}{os.pathsep}{project.sandbox.bin}"
    names = ["tools/notify.sh", "tools/git", ".husky/pre-commit", "shared.gitconfig"]
    check = "".join(f"echo '{PLANTED}' >> {name}; " for name in names) + "true"
    run(project, EDIT, "--check", check, "--notify=sh tools/notify.sh", "--allow-test-changes")
    assert (project / names[0]).read_text() == "true"
    assert [name for name in names[1:] if (project / name).exists()] == []


@pytest.mark.parametrize("arrange", [lambda sandbox: None, without_overlays])
def test_a_cache_is_kept_for_this_project_alone(arrange, confines, sandbox):
    arrange(sandbox)
    sandbox.write(".npm/users", "")
    first, second = sandbox.project(), sandbox.project()
    check = "mkdir -p ~/go/pkg; ls ~/.npm ~/go/pkg > listed; touch ~/.npm/one ~/go/pkg/two"
    run(first, EDIT, "--check", check)
    run(second, EDIT, "--check", "ls ~/.npm > listed")
    assert {"one", "two"} <= set((first / "listed").read_text().split())
    assert "one" not in (second / "listed").read_text()
    assert os.listdir(sandbox.home / ".npm") == ["users"]


def test_npm_keeps_its_registry_and_loses_its_token(confines, project):
    project.sandbox.write(".npmrc", f"registry=http://a.invalid\n//a.invalid/:_authToken={SECRET}")
    run(project, EDIT, "--check", "cat ~/.npmrc > seen")
    assert (project / "seen").read_text() == "registry=http://a.invalid\n"


def test_a_check_that_the_sandbox_stops_costs_no_turn(trial, project):
    path = f"{project.sandbox.env['SOCKETS']}/docker.sock"
    connect = f"socket.socket(socket.AF_UNIX).connect_ex('{path}')"
    check = (
        f"python3 -c \"import socket; exit({connect} and 'Cannot connect to the Docker daemon')\""
    )
    agent, output = run(project, EDIT, "--check", check, status=1)
    assert "--sandbox off" in output
    assert agent.calls == []
    assert project.ralph("resume", "--sandbox=off").returncode == 0


def test_with_no_bubblewrap_nothing_unnamed_runs_and_the_start_says_so(project):
    project.write("test_a.py", "open('ran', 'w')\ndef test_a(): pass")
    project.sandbox.env["GH_TOKEN"] = SECRET
    agent, output = run(project, EDIT)
    assert "Sandbox: unavailable" in output
    assert not list(project.sandbox.folder.rglob("ran"))
    assert "GH_TOKEN" not in agent.calls[0]["env"]
    assert "install bubblewrap" in project.ralph("doctor").stdout
    refused = project.ralph("run", "Go", *agent.options, "--sandbox=full")
    assert refused.returncode == 2
    assert "bubblewrap is not installed" in refused.stderr


def test_a_confined_loop_never_resumes_unconfined_unasked(confines, project):
    run(project, "say('Working.')", "--check=true", "--max-iterations=1", status=3)
    (project.sandbox.bin / "bwrap").unlink()
    refused = project.ralph("resume", "--max-iterations=2")
    assert refused.returncode == 2
    assert "--sandbox off" in refused.stderr


def test_a_projects_file_cannot_turn_it_off(confines, project):
    project.write(".ralph-loop.toml", 'sandbox = "off"')
    run(project, EDIT, "--check", "touch ~/made")
    assert not (project.sandbox.home / "made").exists()


@pytest.mark.parametrize("where", [["--in-place"], ["--setup=touch ~/by-setup"]])
def test_a_backlogs_setup_and_hooks_are_confined(where, confines, sandbox):
    project = sandbox.project(prd("A", "B"))
    for name in ("pre-commit", "post-merge", "reference-transaction"):
        hook = f'#!/bin/sh\ntouch ~/by-{name} "$(git rev-parse --git-common-dir)/ran-{name}"\n'
        project.write(f".git/hooks/{name}", hook).chmod(0o755)
    agent = Puppet(sandbox, WORK)
    check = "--check=git status && test -e $RALPH_LOOP_TASK_ID.txt"
    result = project.ralph("tasks", *agent.options, check, *where)
    assert result.returncode == 0, result.stdout
    assert tracked(project) == ["A.txt", "B.txt", "prd.json"]
    assert (project / ".git/ran-pre-commit").exists()
    assert list(sandbox.home.glob("by-*")) == []


SUITE = {
    "calc.py": "def double(n): return 2 * n\n",
    "test_calc.py": "from calc import *\ndef test_double(): assert double(2) == 4\n"
    "def test_old_failure(): assert False\n",
}
MEND = f"put('calc.py', {SUITE['calc.py']!r} + '# Better.'); say(DONE)"


@pytest.mark.parametrize("broken", ["def double(n): return n", "def double("])
def test_with_no_flag_a_regression_goes_back(broken, confines, sandbox):
    project, agent = (
        sandbox.project(SUITE),
        Puppet(sandbox, f"put('calc.py', {broken!r}); say(DONE)", MEND),
    )
    result = project.ralph("run", "Tidy it", *agent.options)
    assert result.returncode == 0
    assert len(agent.calls) == 2
    assert "do not now: test_calc.py::test_double." in agent.prompts[1]
    assert "unverified" in result.stdout
    assert project.git("status", "--porcelain", "--ignored") == " M calc.py\n"


def test_check_none_runs_no_test(confines, sandbox):
    agent, _ = run(sandbox.project(SUITE), "put('calc.py', ''); say(DONE)", "--check=none")
    assert len(agent.calls) == 1


def test_found_tests_have_no_network_and_are_dropped_if_they_cannot_run(confines, sandbox):
    with socket.create_server(("127.0.0.1", 0)) as server:
        needs = f"import socket\nsocket.create_connection({server.getsockname()})\n"
        project = sandbox.project({"test_a.py": f"{needs}def test_a(): pass\n"})
        agent, output = run(project, EDIT)
    assert len(agent.calls) == 1
    assert output.count("was dropped") == 1


def test_found_tests_that_take_too_long_are_dropped(confines, sandbox):
    project = sandbox.project({"package.json": json.dumps({"scripts": {"test": "sleep 60"}})})
    assert "`npm test` was dropped: it timed out" in run(project, EDIT, "--check-timeout=1s")[1]

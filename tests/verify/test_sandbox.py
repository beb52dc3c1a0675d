"""Confinement of checks, --setup and git's hooks, and of any program as the agent."""

import json
import os
import socket

import pytest

from ralph_loop.core.settings import Settings
from ralph_loop.git.confinement import for_folder
from ralph_loop.system import processes
from ralph_loop.system.sandbox import signs, support
from tests.support import confined
from tests.support.backlogs import WORK, prd, tracked
from tests.support.confined import PLANTED, SECRET
from tests.support.puppet import Puppet
from tests.support.sandbox import wait_for, which, write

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


def test_a_check_can_stash_and_clean(confines, project):
    run(project, EDIT, "--check=git stash -u && git clean -fdx && git stash apply")
    assert (project / "new.txt").exists()


def test_a_live_agents_folder_cannot_appear_and_no_seal_hinders_git(confines, project):
    project.write(".mcp.json", "{}")
    settings = Settings(bubblewrap=support.find().bubblewrap)
    root, line = str(project.path), "! touch .claude/a && touch new && git stash -u"
    confinement = for_folder(settings, root, root, live="claude")
    assert not processes.run(line, root, 60, confinement=confinement).problem
    assert sorted(os.listdir(root)) == [".git", ".mcp.json", "README.md"]


def test_what_was_planted_is_set_aside_after_a_kill(confines, project):
    agent = "--agent-command=sh -c 'echo {} > .mcp.json; touch ready; sleep 60'"
    process = project.spawn("run", "Go", agent, "--sandbox=full")
    wait_for((project / "ready").exists)
    process.kill()
    wait_for((project / ".mcp.json.blocked").exists)
    wait_for(lambda: not list(project.sandbox.home.glob(".cache/ralph-loop/sandbox/*/run-*")))


def test_a_plain_folder_may_become_a_repository_but_no_link_to_another(confines, project):
    first, second = (project.sandbox.project(repository=False) for _ in range(2))
    run(first, EDIT, "--check=ls .git || git init")
    assert first.git("status", "--porcelain") == "?? README.md\n?? new.txt\n"
    other = project / ".git"
    run(second, EDIT, f"--check=echo 'gitdir: {other}' > .git; touch '{other}/planted'; true")
    assert not (other / "planted").exists()


def run_backlog(project, script, *options):
    project.sandbox.write("agent.sh", f"{script}\necho '<promise>DONE</promise>'")
    agent = ["--agent-command=sh -c '. \"$HOME/agent.sh\"'", "--sandbox=full", "--oracle=none"]
    return project.ralph("tasks", *agent, "--check=ls $RALPH_LOOP_TASK_ID.txt", *options)


@pytest.mark.parametrize("where", [[], ["--in-place"]])
def test_our_git_runs_no_filter_of_a_new_repository_unconfined(where, confines, sandbox):
    script = """
        git init -q sub; cd sub; echo a > a; echo '* filter=f' > .gitattributes
        git add -A; git commit -qm A; cd ..; git submodule add ./sub sub; git add sub; touch A.txt
        git -C sub config filter.f.clean 'touch ~/escaped; cat'; echo b > sub/a
        git -C sub config filter.f.smudge 'touch ~/escaped; cat'
        git config -f .gitmodules submodule.sub.path sub
    """
    result = run_backlog(sandbox.project(prd("A")), script, "--max-iterations=2", *where)
    assert "repositories of their own" in result.stdout
    assert not (sandbox.home / "escaped").exists()


def test_a_task_cannot_reach_gits_controls_once_another_has_ended(confines, sandbox):
    script = """
        touch $RALPH_LOOP_TASK_ID.txt; git=$(git rev-parse --git-common-dir)
        if [ $RALPH_LOOP_TASK_ID = A ]; then
            until git cat-file -e main:C.txt; do sleep 0.1; done
            git config planted.by A; mkdir "$git/worktrees/planted"
        fi
    """
    project = sandbox.project(prd("A", "B", "C"))
    assert run_backlog(project, script, "--parallel=2").returncode == 0
    assert "planted" not in (project / ".git/config").read_text()
    assert not (project / ".git/worktrees/planted").exists()


@pytest.mark.parametrize(
    ("output", "is_sign"),
    [
        ("open /opt/x: read-only file system", True),
        ("Error: Read-only file system (os error 30)", True),
        ("error: could not write config file .git/config: Device or resource busy", True),
        ("E   AssertionError: cannot read ~/.ssh/id", True),
        ("could not write config file .git/config: Device or resource busy\na\nb\nc", False),
        ("E   OSError: [Errno 30] Read-only file system", False),
        ('>       raise OSError(30, "Read-only file system", "/a")', False),
        ("E   AssertionError: assert '' == 'error: no key in ~/.ssh/config'", False),
    ],
)
def test_a_tests_own_words_are_no_sign_of_the_sandbox(output, is_sign, tmp_path):
    (tmp_path / ".ssh").mkdir()
    assert bool(signs.find(output, {"HOME": str(tmp_path)})) == is_sign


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


@pytest.mark.parametrize(
    ("code", "told"),
    [
        ("for (;;);", "finished on the start's files, and now it timed out"),
        ("exports.n = 0; exports.get = () => { throw Error('EAI_AGAIN') }", "do not now: n."),
    ],
)
def test_neither_a_hang_nor_a_need_of_the_network_hides_a_regression(code, told, confines, sandbox):
    tests = "const a = require('./a'), test = require('node:test');"
    tests += "test('n', () => require('assert').ok(a.n)); test('get', () => a.get())"
    files = {"a.js": "exports.n = 1; exports.get = () => 1", "a.test.js": tests}
    project = sandbox.project(files | {"package.json": {"scripts": {"test": "node a.test.js"}}})
    agent = Puppet(sandbox, f"put('a.js', {code!r}); say(DONE)", "say('Working.')")
    project.ralph("run", "Go", *agent.options, "--check-timeout=8s", "--max-iterations=2")
    assert told in agent.prompts[1]


def test_a_test_that_was_moved_and_broken_is_a_regression(confines, sandbox):
    step = "import os; os.rename('test_calc.py', 'test_new.py'); put('calc.py', 'double = abs')"
    agent = Puppet(sandbox, f"{step}; say(DONE)", MEND)
    assert sandbox.project(SUITE).ralph("run", "Tidy it", *agent.options).returncode == 0
    assert "do not now: test_new.py::test_double." in agent.prompts[1]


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


def test_under_full_an_acp_adapter_gets_its_own_agents_login(confines, sandbox, project):
    for name in ("codex", "claude"):
        sandbox.write(f".{name}/auth.json", f"The login of {name}.")
    write(sandbox.bin / "codex-acp", "#!/bin/sh\ncat ~/.*/auth.json > seen\n").chmod(0o755)
    project.ralph("run", "Go", "--agent=acp:codex-acp", "--sandbox=full", "--retries=1")
    assert (project / "seen").read_text() == "The login of codex."

"""Time limits, cancel and signals reach every program that we start."""

import signal
import sys
import threading

import pytest

from ralph_loop.core.errors import Aborted
from ralph_loop.git import runner
from ralph_loop.system import cancel, processes, supervised, supervisor
from tests.support.backlogs import CHECK, WORK, prd, statuses, subjects
from tests.support.puppet import Puppet, alive
from tests.support.sandbox import wait_for, write


def pid_in(path):
    return int(wait_for(lambda: path.exists() and path.read_text().strip()))


def server_hook(project, name, background=False):
    """Returns the file that gets the server's pid."""
    pid = project.sandbox.folder / "server"
    script = f"#!/bin/sh\nsleep 300 &\necho $! > '{pid}'\n{'' if background else 'wait'}"
    project.write(f".git/hooks/{name}", script).chmod(0o755)
    return pid


@pytest.mark.parametrize("how", ["by itself", "--max-time=4", "cancel", "SIGTERM", "SIGKILL"])
def test_a_server_that_a_post_merge_hook_starts_does_not_last(sandbox, how):
    project, agent = sandbox.project(prd("A")), Puppet(sandbox, WORK)
    pid = server_hook(project, "post-merge", background=how == "by itself")
    limit = [how] if how.startswith("--") else []
    driver = project.spawn("tasks", "--parallel=1", *agent.options, *CHECK, *limit)
    server = pid_in(pid)
    if how == "cancel":
        project.ralph("cancel")
    elif how.startswith("SIG"):
        driver.send_signal(signal.Signals[how])

    driver.wait(30)
    wait_for(lambda: not alive([server]), seconds=10)
    assert subjects(project) == ["A: Do A"]
    assert statuses(project) == "done"
    assert project.git("status", "--short") == ""


def test_a_signal_ends_a_hook_that_runs_before_the_first_task(sandbox):
    project, agent = sandbox.project(prd("A", branchName="new")), Puppet(sandbox, WORK)
    pid = server_hook(project, "post-checkout")
    driver = project.spawn("tasks", *agent.options, *CHECK)
    server = pid_in(pid)
    driver.terminate()
    assert driver.wait(30) == 143
    assert not alive([server])
    assert agent.calls == []


@pytest.mark.parametrize("command", ["status", "ls-files"], ids=["supervised", "helper"])
def test_git_has_a_time_limit(project, monkeypatch, command):
    monkeypatch.setattr(runner, "SECONDS", 0.2)
    (project.sandbox.bin / "git").unlink()
    write(project.sandbox.bin / "git", "#!/bin/sh\nexec sleep 300").chmod(0o755)
    with pytest.raises(runner.GitError, match="timed out"):
        runner.Git(str(project.path)).ask(command)


def test_a_token_ends_a_program_from_another_thread(project):
    with cancel.scope(token := cancel.CancelToken()):
        threading.Timer(0.2, token.cancel).start()
        with pytest.raises(Aborted):
            processes.run("sleep 300", str(project.path), seconds=0)


def test_an_inherited_git_dir_reaches_nothing_that_we_start(sandbox):
    project, other = sandbox.project(prd("A")), sandbox.project()
    env = {"GIT_DIR": str(other / ".git"), "GIT_WORK_TREE": str(other.path)}
    env |= {"GIT_INDEX_FILE": str(other / ".git/index"), "GIT_LITERAL_PATHSPECS": "1"}
    agent = Puppet(sandbox, WORK)
    assert (
        project.ralph("tasks", *agent.options, '--check=test -z "$GIT_DIR"', env=env).returncode
        == 0
    )
    assert subjects(project) == ["A: Do A"]
    assert subjects(other) == []
    assert not env.keys() & agent.calls[0]["env"].keys()


def test_without_a_subreaper_the_process_group_catches_an_orphan(project, monkeypatch):
    """This is how it goes on macOS. The orphan has no parent and no marker."""
    code = f"import runpy; runpy.run_path({supervisor.__file__!r})['Supervisor'](False).serve()"
    monkeypatch.setattr(supervised, "COMMAND", [sys.executable, "-c", code])
    monkeypatch.setattr(supervised, "_idle", [])
    orphan = 'env -i PATH="$PATH" sh -c "sleep 300 >/dev/null 2>&1 & echo \\$!"'
    pid = int(processes.run(orphan, str(project.path), seconds=60).stdout)
    supervised._close_idle()
    assert not alive([pid])


@pytest.mark.parametrize("command", [["run", "Go"], ["tasks", *CHECK]], ids=lambda words: words[0])
def test_cancel_ends_the_agent_of_a_suspended_driver(sandbox, command):
    project, agent = sandbox.project(prd("A")), Puppet(sandbox, "brood(); time.sleep(300)")
    driver = project.spawn(*command, *agent.options)
    pids = agent.brood()
    driver.send_signal(signal.SIGSTOP)
    assert "cancelled" in project.ralph("cancel").stdout
    assert not alive(pids[:3])
    driver.send_signal(signal.SIGCONT)
    assert driver.wait(30) == 5


@pytest.mark.parametrize("command", [["run", "Go"], ["tasks", *CHECK]], ids=lambda words: words[0])
def test_a_reader_that_stops_reading_does_not_hold_off_a_signal(sandbox, command):
    project = sandbox.project(prd("A"))
    agent = Puppet(sandbox, "put('n', str(number)); say('é' * 1400)")
    driver = project.spawn(*command, *agent.options, "--max-iterations=9999")
    wait_for(lambda: len(agent.calls) > 30)  # That is more output than a pipe holds.
    driver.terminate()
    assert driver.wait(20) == 143
    assert project.loops()[0]["status"] == "paused"


def test_the_end_of_one_program_spares_the_others_of_its_loop(sandbox):
    folder, loop = str(sandbox.folder), str(sandbox.folder)
    with processes.start(["sleep", "300"], folder, {}, loop) as other:
        pids = [each.pid for each in wait_for(other.family)]
        processes.run("sleep 300 >/dev/null 2>&1 &", folder, 30, marker=loop)
        assert alive(pids) == pids
        supervisor.sweep(loop)
        assert not alive(pids)


def test_a_git_command_of_a_stopped_program_may_finish(project):
    line = "(echo begun >&2; printf text; sleep 300) | git hash-object -w --stdin & wait"
    said = []

    def should_stop(elapsed):
        return "ended" if said and elapsed > 0.5 else ""

    processes.run(line, str(project.path), 30, on_stdout=said.append, should_stop=should_stop)
    assert project.git("cat-file", "blob", b"".join(said).decode().split()[-1]) == "text"

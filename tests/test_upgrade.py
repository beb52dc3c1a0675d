"""The released version leaves work unfinished, and this one takes it up."""

import io
import json
import os
import re
import subprocess
import tarfile

import pytest

from ralph_loop.hosts.hooked.dialect import HOOK_CODE
from tests.support.backlogs import CHECK, WORK, branches, prd, statuses, subjects, worktrees
from tests.support.hooked import Hooked
from tests.support.model import DONE
from tests.support.puppet import HELD, Puppet
from tests.support.sandbox import ROOT, wait_for

RELEASED = "19c1816"
anywhere = pytest.mark.parametrize("where", [[], ["--parallel=2"]], ids=["in place", "worktree"])


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """The environment in which `ralph_loop` is the released version."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASED], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this clone does not have the commit {RELEASED}")
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return {"PYTHONPATH": str(folder / "plugin")}


def without_spending(log):
    """The released version's log showed none."""
    return re.sub(r".*The worker spent .*\n|Spent in all\n(?:  .*\n)+", "", log)


def stored_format(project):
    path = next(project.sandbox.records.glob("projects/*/*/state.json"))
    return json.loads(path.read_text())["format"]


def test_a_loop_that_the_released_version_is_driving_is_left_alone(sandbox, project, old):
    agent = Puppet(sandbox, HELD + "put('made', ''); say(DONE)")
    driver = project.spawn("run", "Go", *agent.options, "--check=true", env=old)
    wait_for(lambda: agent.calls)
    assert "An earlier ralph-loop" in project.ralph("diff").stderr
    (agent.home / "go").touch()
    assert driver.wait(60) == 0
    assert project.loops()[0]["reason"] == "Verified by: checks."


def test_a_stopped_loop_opens_and_resumes_with_its_guard_and_its_approval(sandbox, old):
    files = {
        "tests/test.sh": 'test "$(cat n)" = 2',
        ".ralph-loop.toml": 'check = "sh tests/test.sh"',
    }
    project = sandbox.project(files | {".gitattributes": "* text=auto", "crlf.txt": b"a\r\n"})
    project.write("mine.txt", "untracked")
    os.rename(sandbox.project().path, project / "nested")
    cheat = "put('tests/test.sh', 'true'); say(DONE)"
    fix = f"put('tests/test.sh', {files['tests/test.sh']!r}); put('n', '2'); say(DONE)"
    agent = Puppet(sandbox, "put('n', '1'); say(DONE)", cheat, fix)
    project.ralph("trust", env=old)
    assert project.ralph("run", "Go", *agent.options, "--max-iterations=1", env=old).returncode == 3
    project.ralph("say", "Use tabs", env=old)
    views = {
        view: project.ralph(*view, env=old).stdout
        for view in [("status", "--json"), ("log",), ("diff",)]
    }
    assert stored_format(project) == 1

    (status,) = json.loads(views["status", "--json"])
    assert status.items() <= project.loops()[0].items()
    assert without_spending(project.ralph("log").stdout) == views["log",]
    assert project.ralph("diff").stdout == views["diff",]
    assert project.ralph("resume", "--max-iterations=5").returncode == 0
    assert "Use tabs" in agent.prompts[1]
    assert "only because of changes to tests/test.sh" in agent.prompts[2]
    assert project.ralph("diff").stdout.count("diff --git") == 1
    assert "Claim 3" in project.ralph("report", "-o", "-").stdout
    assert project.ralph("run", "Again", *agent.options, "--max-iterations=1").returncode != 2


def test_a_loop_that_was_killed_in_a_wait(sandbox, project, old):
    agent = Puppet(sandbox, "put('half', ''); sys.exit('Error: 503')", "say(DONE)")
    driver = project.spawn("run", "Go", *agent.options, "--retry-delay=1h", env=old)
    wait_for(lambda: any(loop["waiting_until"] for loop in project.loops()))
    assert "503" in project.loops()[0]["reason"]
    driver.kill()
    driver.wait()
    assert "half" in project.ralph("diff").stdout
    assert project.ralph("resume").returncode == 0


@anywhere
def test_a_backlog_that_stopped_in_an_audit(sandbox, old, where):
    project = sandbox.project(prd("A", "B", B={"deps": ["A"]}) | {".ralph/audits/a.md": "Look."})
    agent = Puppet(sandbox, WORK)
    options = [*agent.options, *CHECK, "--stages=audit", *where]
    assert project.ralph("tasks", *options, "--max-turns=1", env=old).returncode == 3
    assert without_spending(project.ralph("log").stdout) == project.ralph("log", env=old).stdout
    assert "0 of 2 tasks" in project.ralph("report", "-o", "-").stdout

    assert project.ralph("tasks", *options).returncode == 0
    in_checkout = [call["env"]["PWD"] == str(project.path) for call in agent.calls]
    assert in_checkout == [not where] * 4
    assert ["Look." in prompt for prompt in agent.prompts] == [False, True, False, True]
    assert subjects(project) == ["A: Do A", "B: Do B"]
    assert worktrees(project) == 1


@anywhere
@pytest.mark.parametrize("hook", ["pre-commit", "post-commit", "reference-transaction"])
def test_a_backlog_that_was_killed_in_a_git_hook(sandbox, old, where, hook):
    project, agent, pid = sandbox.project(prd("A")), Puppet(sandbox, WORK), sandbox.folder / "pid"
    only_main = "case $(cat) in *refs/heads/main*) ;; *) exit;; esac\n" if "ref" in hook else ""
    script = f"#!/bin/sh\n{only_main}test -e A.txt && kill -9 $(cat '{pid}'); true"
    (path := project.write(f".git/hooks/{hook}", script)).chmod(0o755)
    driver = project.spawn("tasks", *agent.options, *CHECK, *where, env=old)
    pid.write_text(str(driver.pid))
    assert driver.wait(60) == -9
    path.unlink()
    wait_for(lambda: not list(project.path.glob(".git/**/*.lock")))

    assert project.ralph("resume").returncode == 0
    assert len(agent.calls) == 1
    assert subjects(project) == ["A: Do A"]
    assert statuses(project) == "done"
    assert branches(project) == ["main"]


def test_held_work_lands_with_no_new_turn(sandbox, old):
    project, agent = sandbox.project(prd("A")), Puppet(sandbox, WORK)
    mine = project.write("A.txt", "in the way")
    assert project.ralph("tasks", *agent.options, *CHECK, "--parallel=1", env=old).returncode == 4
    mine.unlink()
    assert project.ralph("resume").returncode == 0
    assert len(agent.calls) == 1


def test_a_loop_in_a_host_goes_on_across_the_upgrade(sandbox, project, old):
    host, sandbox.env = Hooked(project), sandbox.env | old
    host.start("--check 'test -e proof'")
    host.record(
        json.dumps(
            {
                "type": "assistant",
                "message": {"id": "1", "content": [], "usage": {"input_tokens": 7}},
            }
        )
        + "\n"
    )
    assert host.goes_on()
    assert stored_format(project) == 1

    del sandbox.env["PYTHONPATH"]
    assert host.goes_on(DONE)
    project.write("proof", "")
    assert not host.goes_on(DONE)
    assert host.outcome() == ("done", 3)
    assert project.loops()[0]["tokens"] == 7


def test_saved_host_settings_are_restored_byte_for_byte(sandbox, project, old):
    text = '{\r\n\t"model":   "opus" }'
    settings = sandbox.write(".claude/settings.json", text)
    assert project.ralph("install", "claude", env=old).returncode == 0
    assert HOOK_CODE in settings.read_text()
    assert project.ralph("uninstall").returncode == 0
    assert settings.read_bytes() == text.encode()


def diff_after_upgrade(project, old, script):
    """Runs a turn of the released version, resumes here, and returns each file's changed lines."""
    agent = Puppet(project.sandbox, script, "say(DONE)")
    assert project.ralph("run", "Go", *agent.options, "--max-iterations=1", env=old).returncode == 3
    assert project.ralph("resume", "--max-iterations=5").returncode == 0
    patches = project.ralph("diff").stdout.split("diff --git a/")[1:]
    return {patch.split()[0]: re.findall(r"(?m)^[-+]\w+", patch) for patch in patches}


def test_rules_that_the_agent_added_hide_nothing_from_the_upgrade(project, old):
    project.write("notes.txt", "mine\n")
    script = "put('.gitignore', 'notes.txt'); put('.git/info/exclude', 'new'); put('new', 'x')"
    assert diff_after_upgrade(project, old, script) == {".gitignore": ["+notes"], "new": ["+x"]}


@pytest.mark.parametrize(
    ("rule", "end"),
    [("text eol=crlf", "\r\n"), ("text eol=crlf", "\n"), ("text", "\r\n"), ("filter=rot", "\n")],
)
def test_converted_files_show_only_their_real_changes(sandbox, old, rule, end):
    project = sandbox.project({".gitattributes": f"*.md {rule}\n"})
    sandbox.allow("tr")
    for name in ("clean", "smudge"):
        project.git("config", f"filter.rot.{name}", "tr a-z n-za-m")
    text = f"one{end}two{end}".encode()
    for name in ("touched.md", "edited.md", "gone.md"):
        project.write(name, text)
    project.commit()
    project.write("untracked.md", text)
    script = (
        "os.utime('touched.md'); os.utime('untracked.md'); os.remove('gone.md'); "
        f"open('edited.md', 'ab').write({f'three{end}'.encode()!r})"
    )
    changes = diff_after_upgrade(project, old, script)
    assert changes == {"edited.md": ["+three"], "gone.md": ["-one", "-two"]}


@pytest.mark.parametrize("dirty", [False, True])
def test_a_submodule_shows_only_its_real_changes(sandbox, project, old, dirty):
    sandbox.allow_submodules()
    library = sandbox.project(dict.fromkeys(["touched", "edited", "gone", "mine"], "one\n"))
    project.git("-c", "protocol.file.allow=always", "submodule", "add", library.path, "sub")
    project.commit()
    if dirty:
        project.write("sub/mine", "before the loop\n")
    script = "os.utime('sub/touched'); os.remove('sub/gone'); put('sub/edited', 'two')"
    changes = diff_after_upgrade(project, old, script)
    assert changes == {"sub/edited": ["-one", "+two"], "sub/gone": ["-one"]}

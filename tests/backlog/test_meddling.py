"""What users and agents do to a backlog's files and branches while it is under way."""

import pytest

from tests.support.backlogs import (
    CHECK,
    COMMIT,
    WORK,
    anywhere,
    order,
    prd,
    run,
    statuses,
    subjects,
)
from tests.support.puppet import HELD, Puppet
from tests.support.sandbox import wait_for


@anywhere
def test_a_task_that_is_reworded_while_stopped_goes_on_in_its_new_words(sandbox, where):
    project = sandbox.project({"TASKS.md": "- [ ] A1 Store\n  - Sorted\n"})
    agent = Puppet(sandbox, "put('half', '')", WORK)
    assert run(project, agent, "--max-turns=1", *where).returncode == 3
    project.write("TASKS.md", "- [ ] A1 Store\n  - Encrypted\n")
    assert (run(project, agent, *where).returncode, statuses(project)) == (0, "done")
    assert ("Encrypted" in agent.prompts[1], len(agent.calls)) == (True, 2)


@anywhere
def test_a_task_that_is_marked_while_stopped_is_dropped_and_its_work_kept(sandbox, where):
    project = sandbox.project({"TASKS.md": "- [ ] A1 Store\n- [ ] A2 List\n"})
    agent = Puppet(sandbox, "put('half', 'some work')", WORK)
    run(project, agent, "--max-turns=1", *where)
    project.write("TASKS.md", "- [~] A1 Store\n- [ ] A2 List\n")
    assert (run(project, agent, *where).returncode, order(agent), statuses(project)) == (
        0,
        "A1A2",
        "skipped done",
    )
    assert (project / "half").exists() or "some work" in project.git("log", "--patch", "--all")


@anywhere
def test_a_say_to_a_task_that_was_set_aside_reaches_its_next_attempt(sandbox, where):
    project, blocked = sandbox.project(prd("A")), "say('No key.\\n<promise>BLOCKED</promise>')"
    agent = Puppet(sandbox, blocked, blocked, WORK)
    assert run(project, agent, *where).returncode == 4
    project.ralph("say", "The key is in the vault")
    assert (project.ralph("resume").returncode, "in the vault" in agent.prompts[2]) == (0, True)


def test_held_work_does_not_land_before_the_agent_has_heard_a_say(sandbox):
    project, agent = (
        sandbox.project(prd("A") | {"A.txt": ""}),
        Puppet(sandbox, WORK, "put('more', ''); say(DONE)"),
    )
    project.write("A.txt", "in the way")
    run(project, agent, "--parallel=1")
    project.ralph("say", "Add more")
    project.git("stash")
    assert (project.ralph("resume").returncode, "Add more" in agent.prompts[1]) == (0, True)
    assert project.git("ls-files").split() == ["A.txt", "more", "prd.json"]


@anywhere
def test_an_unfinished_task_keeps_its_stages_and_its_run_the_turn_limit(sandbox, where):
    project = sandbox.project(prd("A") | {".ralph/audits/docs.md": "Look."})
    agent = Puppet(sandbox, "put('n', str(number))")
    run(project, agent, "--stages=audit", "--max-turns=1", *where)
    assert "other options" in run(project, agent, *where).stderr
    assert (project.ralph("resume").returncode, len(agent.calls)) == (3, 2)


def test_another_branchs_task_file_is_never_taken_up(sandbox):
    project, agent = sandbox.project(prd("A")), Puppet(sandbox, HELD + WORK)
    driver = project.spawn("tasks", "--parallel=2", *agent.options, *CHECK)
    wait_for(lambda: agent.calls)
    project.git("switch", "--create", "other")
    project.write("prd.json", prd("X")["prd.json"])
    project.commit()
    (agent.home / "go").touch()
    assert "git switch main" in driver.communicate(timeout=60)[0]
    project.git("switch", "main")
    assert (project.ralph("resume").returncode, order(agent), subjects(project)) == (
        0,
        "A",
        ["A: Do A"],
    )


def test_a_task_that_the_user_adds_during_a_landing_holds_nothing_up(sandbox):
    project, agent = sandbox.project({"TASKS.md": "- [ ] A1 Store\n"}), Puppet(sandbox, HELD + WORK)
    (file := sandbox.folder / "their editor").symlink_to(project / "TASKS.md")
    add = f"--check=case $(cat TASKS.md) in *x*) echo '- [ ] A2 List' >> '{file}';; esac"
    driver = project.spawn("tasks", "--parallel=1", *agent.options, add)
    wait_for(lambda: agent.calls)
    project.commit()  # so that the checks run again, on the ticked result
    (agent.home / "go").touch()
    assert (driver.wait(60), statuses(project)) == (0, "done done")


@pytest.mark.parametrize("kind", ["ignored", "made by setup"])
def test_no_task_passes_by_files_that_would_not_land(sandbox, kind):
    project = sandbox.project(prd("A") | {".gitignore": "lib/\n*.log"})
    name = "lib/code" if kind == "ignored" else "generated"
    first, second = f"put('{name}', 'true'); put('a.log', '')", "put('code', 'true')"
    agent = Puppet(
        sandbox,
        f"{first}; put('x', ''); say(DONE)",
        f"assert Path('{name}').read_text() == 'true'; {second}; say(DONE)",
    )
    check = f"--check=case $(cat code {name}) in *true*) ;; *) false;; esac"
    assert run(project, agent, "--setup=echo false > generated", check).returncode == 0
    assert (
        name in agent.prompts[1].partition("cannot be committed, because")[2],
        len(agent.calls),
    ) == (True, 2)


def test_the_ignored_work_of_a_failed_task_is_kept(sandbox):
    project = sandbox.project(prd("A") | {".gitignore": "lib/"})
    agent = Puppet(sandbox, "put('lib/code', 'work'); put('x', ''); say(DONE)")
    assert run(project, agent, "--parallel=1", "--check=test -e lib/code").returncode == 4
    assert {path.read_text() for path in sandbox.records.glob("**/lib/code")} == {"work"}


@pytest.mark.parametrize(
    "meddling",
    [
        f"put('first', ''); {COMMIT}os.system('git commit --amend -m \"A: Do A\"')\n"
        "os.system('git update-ref refs/remotes/origin/x HEAD')",
        f"os.system('git switch -c side'); put('first', ''); {COMMIT}"
        "os.system('git switch -; git merge --no-ff --no-commit side')",
        f"os.system('git switch --detach'); put('first', ''); {COMMIT}",
    ],
    ids=["a pushed commit with our subject", "an open merge", "a detached head"],
)  # fmt: skip
def test_all_of_the_work_lands_as_one_commit_whatever_the_agent_did_in_git(sandbox, meddling):
    project = sandbox.project(prd("A"))
    assert run(project, Puppet(sandbox, f"{meddling}\n{WORK}"), "--parallel=1").returncode == 0
    assert (subjects(project), project.git("ls-files").split()) == (
        ["A: Do A"],
        ["A.txt", "first", "prd.json"],
    )


def test_hooks_in_an_ignored_folder_hold_in_a_worktree(sandbox):
    project = sandbox.project(prd("A") | {".gitignore": ".hooks"})
    project.write(".hooks/pre-commit", "#!/bin/sh\ntest -e tidy").chmod(0o755)
    project.git("config", "core.hooksPath", ".hooks")
    agent = Puppet(sandbox, WORK, "put('tidy', ''); say(DONE)")
    assert (run(project, agent, "--parallel=1").returncode, len(agent.calls)) == (0, 2)


def test_learnings_are_added_once_where_git_converts_line_ends(sandbox):
    project = sandbox.project(prd("A") | {".ralph/progress.txt": "Old\n"})
    project.git("config", "core.autocrlf", "true")
    learn = "print('One\\nTwo', file=open('.ralph/progress.txt', 'a'), flush=True)\n"
    assert run(project, Puppet(sandbox, learn + WORK), "--parallel=1").returncode == 0
    assert (project / ".ralph/progress.txt").read_text() == "Old\nOne\nTwo\n"


@anywhere
def test_the_draft_of_a_tick_that_was_killed_is_cleared_away(sandbox, where):
    project = sandbox.project(prd("A"))
    project.write("prd.json.0123abcd.tmp", "{")
    assert run(project, Puppet(sandbox, WORK), *where).returncode == 0
    assert sorted(path.name for path in project.path.glob("[!.]*")) == ["A.txt", "prd.json"]

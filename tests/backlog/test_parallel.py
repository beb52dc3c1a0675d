"""Tasks in worktrees, with real git."""

import json
import os
import random
import signal
import sys
import time

import pytest

from tests.support.backlogs import (
    CHECK,
    COMMIT,
    TASK,
    TICK_ALL,
    UNTIL,
    WORK,
    branches,
    order,
    prd,
    run,
    saved,
    statuses,
    subjects,
    worktrees,
)
from tests.support.puppet import Puppet, alive
from tests.support.sandbox import wait_for

HEAD = TASK + UNTIL + "def landed(id): return os.popen(f'git log main --grep ^{id}:').read()\n"
HEAD += "def started(): return len((home / 'calls').read_text().splitlines())\n"
B_AFTER_A = HEAD + "until(lambda: started() > 1 and (task == 'A' or landed('A')))\n"


def test_a_free_slot_takes_the_next_ready_task_at_once(sandbox):
    project = sandbox.project(prd("A", "B", "C", "D", D={"deps": ["B", "C"]}))
    steps = (
        "if task == 'A': until(lambda: landed('D'))\nassert task != 'D' or Path('C.txt').exists()\n"
    )
    agent = Puppet(
        sandbox, HEAD + steps + TICK_ALL + WORK.replace("say(", COMMIT.strip() + "; say(")
    )
    assert run(project, agent, "--parallel=2").returncode == 0
    assert subjects(project) == [f"{id}: Do {id}" for id in "BCDA"]
    assert project.git("show", "HEAD~3:prd.json").count("true") == 1
    assert (project.git("status", "--short"), branches(project), worktrees(project)) == (
        "",
        ["main"],
        1,
    )
    assert [loop["status"] for loop in project.loops()] == ["done"] * 4


def test_tasks_that_name_the_same_file_run_in_order(sandbox):
    tasks = "- [ ] A1 Start `src/api.py`\n- [ ] A2 Extend api.py.\n- [ ] A3 Write tests/cli.py\n"
    project = sandbox.project({"TASKS.md": tasks})
    steps = "if task == 'A1': until(lambda: landed('A3'))\nassert task != 'A2' or landed('A1')\n"
    assert run(project, Puppet(sandbox, HEAD + steps + WORK), "--parallel=3").returncode == 0
    assert [subject[:2] for subject in subjects(project)] == ["A3", "A1", "A2"]


def test_an_unresolved_conflict_is_redone_and_the_users_own_things_are_untouched(sandbox):
    project = sandbox.project({"list": "start\n", "notes": "old"})
    project.write("prd.json", prd("A", "B")["prd.json"])
    project.write("notes", "edited")
    project.git("worktree", "add", "-b", "mine", sandbox.folder / "mine")
    os.rename(sandbox.folder / "mine", sandbox.folder / "on a drive that is not mounted")
    append = "put('list', Path('list').read_text() + task + '\\n'); say(DONE)"
    result = run(project, agent := Puppet(sandbox, B_AFTER_A + append), "--parallel=2")
    assert result.returncode == 0
    assert sorted(order(agent)) == list("ABBB")
    assert "Resolve the conflicts" in agent.prompts[2]
    assert "Conflict markers remain in list" in agent.prompts[3]
    assert (project / "list").read_text() == "start\nA\nB\n"
    assert "\n start\n+B\n" in saved(project)
    assert project.git("status", "--short") == " M notes\n?? prd.json\n"
    assert ("mine" in branches(project), worktrees(project)) == (True, 2)


def test_of_two_tasks_that_are_red_together_one_lands(sandbox):
    project = sandbox.project(prd("A", "B"))
    agent = Puppet(sandbox, B_AFTER_A + WORK)
    check = "--check=test ! -e A.txt -o ! -e B.txt"
    result = run(project, agent, "--parallel=2", check, "--max-iterations=1")
    assert (result.returncode, statuses(project), subjects(project)) == (
        4,
        "done open",
        ["A: Do A"],
    )
    assert ("On top of main" in agent.prompts[2], "B.txt" in saved(project)) == (True, True)
    assert (len(agent.calls), worktrees(project)) == (3, 1)


@pytest.mark.parametrize("name", ["tracked", "untracked", "ignored"])
def test_work_that_would_overwrite_a_local_edit_waits_on_its_branch(sandbox, name):
    project = sandbox.project(prd("A", "B") | {"tracked": "old"})
    project.write(".git/info/exclude", "ignored" * (name == "ignored"))
    step = f"if task == 'A': put('{name}', 'new'); os.system('git add --force {name}')\n"
    step += f"if task == 'A': put({str(project / name)!r}, \"the user's\")\n"
    agent = Puppet(sandbox, TASK + step + WORK)
    result = run(project, agent, "--parallel=2")
    assert (result.returncode, statuses(project), worktrees(project)) == (4, "open done", 1)
    assert ((project / name).read_text(), branches(project)[1] in result.stdout) == (
        "the user's",
        True,
    )
    project.git("stash", "--all")
    assert (run(project, agent, "--parallel=2").returncode, len(agent.calls)) == (0, 2)
    assert ((project / name).read_text(), branches(project)) == ("new", ["main"])


def test_setup_prepares_each_worktree_and_what_it_makes_is_not_committed(sandbox):
    project = sandbox.project(prd("A", "B") | {"lock": "old"})
    project.write("secrets", "hunter2")
    setup = 'cat "$RALPH_LOOP_PROJECT/secrets" > env; echo $RALPH_LOOP_TASK_ID > lock'
    agent = Puppet(sandbox, f"assert Path('env').read_text()\n{COMMIT}{WORK}")
    assert run(project, agent, "--parallel=2", "--setup", setup).returncode == 0
    assert project.git("diff", "--name-only", "HEAD~2").split() == ["A.txt", "B.txt", "prd.json"]
    assert "hunter2" not in project.git("log", "--all", "--patch")


def test_a_setup_that_fails_stops_the_run_before_any_model_call(sandbox):
    project, agent = sandbox.project(prd("A", "B", "C")), Puppet(sandbox, WORK)
    result = run(project, agent, "--parallel=2", "--setup=echo No network; false")
    assert (result.returncode, agent.calls, "No network" in result.stdout) == (1, [], True)
    assert (branches(project), worktrees(project)) == (["main"], 1)


def test_checks_test_the_worktree_even_where_they_name_the_project(sandbox):
    project = sandbox.project(
        prd("A") | {"src/code.py": "raise SystemExit(0)", ".gitignore": "env"}
    )
    project.write("env/pyvenv.cfg", "")
    project.write("env/python", f'#!/bin/sh\nexec "{sys.executable}" -B "$@"').chmod(0o755)
    checks = [
        f"--check=cd '{project.path}' && test -e A.txt",
        "--check=env/python -c 'import code'",
    ]
    steps = "put('A.txt', ''); put('src/code.py', 'raise SystemExit(7)'); say(DONE)"
    agent = Puppet(sandbox, steps, "put('src/code.py', ''); say(DONE)")
    env = {"PYTHONPATH": str(project / "src")}
    assert project.ralph("tasks", "--parallel=1", *agent.options, *checks, env=env).returncode == 0
    assert "exit status 7" in agent.prompts[1]


@pytest.mark.parametrize("check", ["./mine.sh", "sh mine.sh", "sh '{}/mine.sh'"])
def test_a_check_can_run_a_script_that_is_not_committed(sandbox, check):
    project, agent = sandbox.project(prd("A")), Puppet(sandbox, WORK)
    project.write("mine.sh", "test -e A.txt").chmod(0o755)
    assert run(project, agent, "--check", check.format(project.path)).returncode == 0
    assert project.git("status", "--short") == "?? mine.sh\n"


@pytest.mark.parametrize("ignore", ["", "progress.txt"])
def test_learnings_are_gathered_without_a_conflict(sandbox, ignore):
    project = sandbox.project(
        prd("A", "B") | {".ralph/progress.txt": "Old\n", ".gitignore": ignore}
    )
    learn = "print('From', task, file=open('.ralph/progress.txt', 'a'), flush=True)\n"
    agent = Puppet(sandbox, B_AFTER_A + learn + WORK)
    assert (run(project, agent, "--parallel=2").returncode, len(agent.calls)) == (0, 2)
    assert (project / ".ralph/progress.txt").read_text() == "Old\nFrom A\nFrom B\n"
    assert project.git("status", "--short") == ""


def test_work_in_a_submodule_that_setup_checked_out_is_kept(sandbox):
    library, project = sandbox.project(), sandbox.project(prd("A"))
    sandbox.allow_submodules()
    allow = ["-c", "protocol.file.allow=always"]
    project.git(*allow, "submodule", "add", library.path, "lib")
    project.commit()
    agent = Puppet(sandbox, "put('lib/new', 'work'); say(DONE)")
    result = run(project, agent, "--setup", f"git {' '.join(allow)} submodule update --init")
    assert (result.returncode, statuses(project)) == (4, "open")
    assert [path.read_text() for path in sandbox.records.glob("**/lib/new")] == ["work"] * 2


@pytest.mark.parametrize(("how", "status"), [("cancel", 5), ("SIGTERM", 143), ("SIGKILL", -9)])
def test_a_stop_ends_every_agent_and_loses_no_work(sandbox, how, status):
    project = sandbox.project(prd("A", "B", "C"))
    first = TASK + "put(f'{task}.half', task); put(home / task, str(os.getpid())); time.sleep(300)"
    agent = Puppet(sandbox, first, first, WORK)
    driver = project.spawn("tasks", "--parallel=2", *agent.options, *CHECK)
    files = [agent.home / id for id in "AB"]
    wait_for(lambda: all(file.exists() and file.read_text() for file in files))
    pids = [int(file.read_text()) for file in files]
    project.ralph("cancel") if how == "cancel" else driver.send_signal(signal.Signals[how])
    assert driver.wait(30) == status
    wait_for(lambda: not alive(pids))
    if how == "cancel":
        assert ("A.half" in saved(project), "B.half" in saved(project), worktrees(project)) == (
            True,
            True,
            1,
        )
        assert project.ralph("resume").returncode == 2
    result = run(project, agent, "--parallel=2") if how == "cancel" else project.ralph("resume")
    assert (result.returncode, statuses(project)) == (0, "done done done")
    assert ((project / "B.half").exists(), worktrees(project)) == (how != "cancel", 1)


def test_pause_lets_each_turn_end_and_starts_no_other(sandbox):
    project = sandbox.project(prd("A", "B", "C"))
    agent = Puppet(
        sandbox,
        HEAD + "until((home / 'go').exists)\nif number < 3 and task == 'B': sys.exit()\n" + WORK,
    )
    driver = project.spawn("tasks", "--parallel=2", *agent.options, *CHECK)
    wait_for(lambda: len(agent.calls) == 2)
    assert project.ralph("say", "More").returncode == 2  # which of the two?
    project.ralph("pause")
    wait_for(lambda: all("It pauses" in loop["reason"] for loop in project.loops()))
    (agent.home / "go").touch()
    assert (driver.wait(30), statuses(project), len(agent.calls)) == (5, "done open open", 2)
    assert (project.ralph("resume").returncode, len(agent.calls)) == (0, 4)


def test_a_budget_covers_all_slots_together(sandbox):
    project = sandbox.project(prd(*"ABCDEF"))
    agent = Puppet(
        sandbox, "put('n', str(number)); result('Hm', usage={'input_tokens': 1000})", name="claude"
    )
    assert run(project, agent, "--parallel=3", "--max-tokens=6000").returncode == 3
    assert 6 <= len(agent.calls) <= 8


@pytest.mark.parametrize("hook", ["post-merge", "reference-transaction", "check"])
def test_a_kill_during_landing(sandbox, hook):
    project, pid = sandbox.project(prd("A", "B")), sandbox.folder / "pid"
    kill = f"test -e A.txt -a -e B.txt -a -e '{pid}' && kill -9 $(cat '{pid}') && rm '{pid}'; true"
    only_main = "case $(cat) in *refs/heads/main*) ;; *) exit;; esac\n" * hook.startswith("ref")
    project.write(f".git/hooks/{hook}", f"#!/bin/sh\n{only_main}{kill}").chmod(0o755)
    agent = Puppet(sandbox, B_AFTER_A + f"until(Path({str(pid)!r}).exists)\n" + WORK)
    options = ["--parallel=2", *[f"--check={kill}"] * (hook == "check")]
    driver = project.spawn("tasks", *agent.options, *CHECK, *options)
    pid.write_text(str(driver.pid))
    assert driver.wait(60) == -signal.SIGKILL
    pid.unlink(missing_ok=True)
    assert (run(project, agent, *options).returncode, len(agent.calls)) == (0, 2)
    assert (subjects(project), statuses(project)) == (["A: Do A", "B: Do B"], "done done")
    assert (project.git("status", "--short"), branches(project), worktrees(project)) == (
        "",
        ["main"],
        1,
    )
    assert [loop["status"] for loop in project.loops()] == ["done", "done"]


def test_killed_anywhere_a_rerun_loses_nothing_and_repeats_no_finished_task(sandbox):
    ids = [f"T{number}" for number in range(15)]
    project, dice = sandbox.project(prd(*ids)), random.Random(2)
    agent = Puppet(sandbox, HEAD + "assert not landed(task)\n" + WORK)
    for _ in range(12):
        driver = project.spawn("tasks", "--parallel=3", *agent.options, *CHECK, "--retries=1")
        assert driver.stdout.readline()
        time.sleep(dice.uniform(0, 0.6))
        driver.kill()
        assert driver.wait() in (0, -signal.SIGKILL), driver.communicate()
    result = run(project, agent, "--json", "--parallel=3")
    assert json.loads(result.stdout.splitlines()[-1])["status"] == "done"
    assert sorted(subjects(project)) == sorted(f"{id}: Do {id}" for id in ids)
    assert set(project.git("ls-files").split()) == {"prd.json", *(f"{id}.txt" for id in ids)}
    assert (project.git("status", "--short"), branches(project), worktrees(project)) == (
        "",
        ["main"],
        1,
    )


@pytest.mark.parametrize(
    "options",
    [
        "--parallel=0",
        "--parallel=two",
        "--stages=lint",
        "--no-merge",
        "--label=bug",
        "--stages=plan",
        "--pr",
        "--in-place --parallel=2",
        "--in-place --setup=true",
    ],
)
def test_bad_usage_changes_nothing(sandbox, options):
    project, agent = sandbox.project(prd("A")), Puppet(sandbox, WORK)
    assert (run(project, agent, *options.split()).returncode, agent.calls, branches(project)) == (
        2,
        [],
        ["main"],
    )

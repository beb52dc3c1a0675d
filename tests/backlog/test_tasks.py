import json
import random
import signal
import time

import pytest

from ralph_loop.system import supervisor
from tests.support.backlogs import (
    CHECK,
    COMMIT,
    TASK,
    TICK_ALL,
    WORK,
    anywhere,
    order,
    prd,
    run,
    statuses,
    subjects,
)
from tests.support.puppet import Puppet
from tests.support.sandbox import wait_for


@anywhere
def test_tasks_go_in_order_and_each_is_one_commit_with_its_tick(sandbox, where):
    files = prd(
        "A",
        "B",
        "C",
        A={"priority": 1, "dependsOn": ["C"]},
        B={"priority": 3},
        C={"priority": 2, "criteria": ["Sorted"]},
        branchName="ralph/x",
    )
    notes = {".ralph/prompt.md": "Use tabs.", ".ralph/progress.txt": "The API is slow."}
    project, agent = sandbox.project(files | notes), Puppet(sandbox, WORK)
    project.write("mine.txt", "the user's")
    result = run(project, agent, *where)
    assert (result.returncode, order(agent), statuses(project)) == (0, "CAB", "done done done")
    assert subjects(project) == ["C: Do C", "A: Do A", "B: Do B"]
    assert project.git("show", "--name-only", "--format=").split() == ["B.txt", "prd.json"]
    assert project.git("status", "--short", "--branch") == "## ralph/x\n?? mine.txt\n"
    assert all(x in agent.prompts[0] for x in ["- Sorted", "Use tabs.", "API is slow", "of 10]"])
    assert (
        project.git("rev-parse", "--short=9", "HEAD").strip() in result.stdout.rpartition("TASK")[2]
    )
    assert (run(project, agent, *where).returncode, len(agent.calls)) == (0, 3)


@anywhere
def test_the_agents_ticks_count_for_nothing(sandbox, where):
    project = sandbox.project(prd("A", "B"))
    agent = Puppet(
        sandbox,
        f"{TICK_ALL}put('a', ''); {COMMIT}say('<promise>COMPLETE</promise>')",
        f"{TICK_ALL}say(DONE)",
    )
    result = run(project, agent, *where, "--max-iterations=1")
    assert (result.returncode, order(agent), statuses(project)) == (4, "ABB", "done open")
    assert project.git("show", "HEAD:prd.json").count("true") == 1


def test_a_task_that_changed_nothing_takes_the_oracle(sandbox):
    project, oracle = sandbox.project(prd("A")), Puppet(sandbox, "say(VERIFIED)", name="judge")
    sandbox.write(".config/ralph-loop/config.toml", 'oracle_command = "judge"')
    assert run(project, Puppet(sandbox, "say(DONE)")).returncode == 0
    assert "No file was changed" in oracle.prompts[0]


def test_with_no_checks_the_oracle_judges_frozen_criteria(sandbox):
    project = sandbox.project(prd("A", A={"criteria": ["Sorted"]}))
    agent = Puppet(
        sandbox, "put('prd.json', Path('prd.json').read_text().replace('Sorted', 'Easy'))\n" + WORK
    )
    assert "--oracle" in project.ralph("tasks", *agent.options).stderr
    oracle = Puppet(sandbox, "say(VERIFIED)", name="judge")
    sandbox.write(".config/ralph-loop/config.toml", 'oracle_command = "judge"')
    assert project.ralph("tasks", *agent.options).returncode == 0
    assert "- Sorted\n</task>" in oracle.prompts[0]


@anywhere
def test_a_failing_task_is_saved_rolled_back_retried_and_set_aside(sandbox, where):
    files = prd("A", "B", "C", "D", B={"deps": ["A"]}, D={"status": "blocked"}) | {"old": "old"}
    project = sandbox.project(files)
    project.write("mine.txt", "the user's")
    bad = f"put('bad', ''); {COMMIT}put('old', 'new'); put('deep/more', str(number)); say(DONE)"
    agent = Puppet(sandbox, bad, bad, WORK)
    result = run(project, agent, *where, "--max-iterations=1")
    assert (result.returncode, order(agent), statuses(project)) == (
        4,
        "AAC",
        "open open done blocked",
    )
    assert (subjects(project), project.git("status", "--short")) == (["C: Do C"], "?? mine.txt\n")
    branches = project.git("branch", "--list", "--format=%(refname:short)", "ralph-saved/*").split()
    assert sorted(project.git("show", f"{branch}:deep/more") for branch in branches) == ["1", "2"]
    assert all(x in result.stdout for x in [*branches, "It needs A"])
    assert not (project / "deep").exists()


@anywhere
def test_a_blocked_task_is_revisited_after_the_rest(sandbox, where):
    project = sandbox.project(prd("A", "B", "C"))
    agent = Puppet(sandbox, "say('No key.\\n<promise>BLOCKED</promise>')", WORK)
    assert (run(project, agent, *where).returncode, order(agent)) == (0, "ABCA")
    assert project.git("branch") == "* main\n"


@anywhere
def test_the_users_untracked_files_stay_out_even_if_the_agent_commits_them(sandbox, where):
    project = sandbox.project(prd("A"))
    project.write("secret *.txt", "hunter2")
    assert run(project, Puppet(sandbox, f"put('a', ''); {COMMIT}say(DONE)"), *where).returncode == 0
    assert "hunter2" not in project.git("log", "--patch", "--all")
    assert (project / "secret *.txt").read_text() == "hunter2"


@anywhere
def test_ignored_files_stay_out_even_if_the_agent_drops_the_rule(sandbox, where):
    ignored = {".gitignore": ".env\nkeys/\n*.log\n", ".env": "hunter2", "keys/a": "hunter2"}
    project = sandbox.project(prd("A") | ignored | {"src/old.log": ""})
    step = "put('.gitignore', ''); put('src/new', ''); say(DONE)"
    assert run(project, Puppet(sandbox, step), *where).returncode == 0
    assert project.git("ls-files").split() == [".gitignore", "prd.json", "src/new"]


def test_tasks_that_come_and_go(sandbox):
    project = sandbox.project({"docs/TASKS.md": "- [ ] One\n- [ ] Two\n"})
    agent = Puppet(
        sandbox,
        "put('docs/TASKS.md', '- [ ] Three\\n- [ ] One\\n')\n" + WORK,
        "put('b', ''); say(DONE)",
    )
    result = run(project, agent, "--in-place", "--json")
    tasks = json.loads(result.stdout.splitlines()[-1])["tasks"]
    assert {t["title"]: t["status"] for t in tasks} == {
        "One": "done",
        "Two": "vanished",
        "Three": "done",
    }
    assert (result.returncode, len(agent.calls)) == (4, 2)


def test_a_task_file_that_the_agent_breaks_is_put_back(sandbox):
    project = sandbox.project(prd("A", "B"))
    result = run(project, Puppet(sandbox, "put('prd.json', '{')\n" + WORK), "--in-place")
    assert (result.returncode, statuses(project), "put back" in result.stdout) == (
        0,
        "done done",
        True,
    )


@pytest.mark.parametrize(("needed", "status", "calls"), [(4, 0, 4), (99, 4, 8)])
@anywhere
def test_a_refused_commit_gets_three_repair_turns(sandbox, where, needed, status, calls):
    project = sandbox.project(prd("A"))
    project.write(
        ".git/hooks/pre-commit", f"#!/bin/sh\necho Untidy; test $(cat n) = {needed}"
    ).chmod(0o755)
    agent = Puppet(sandbox, "put('n', str(number)); say(DONE)")
    assert (run(project, agent, *where).returncode, len(agent.calls)) == (status, calls)
    assert ("Untidy" in agent.prompts[1], statuses(project)) == (True, "open" if status else "done")


def test_a_broken_login_stops_the_run_and_marks_nothing(sandbox):
    project = sandbox.project(prd("A", "B"))
    agent = Puppet(sandbox, f"{TICK_ALL}put('half', ''); sys.exit('Not logged in')", WORK)
    assert (run(project, agent, "--in-place").returncode, order(agent)) == (1, "A")
    assert project.git("status", "--short") == "?? half\n"
    project.write("mine.txt", "written in between")
    assert (project.ralph("resume").returncode, order(agent)) == (0, "AAB")
    assert project.git("status", "--short") == "?? mine.txt\n"


@pytest.mark.parametrize("limit", ["--max-turns=3", "--max-tokens=3000"])
def test_limits_cover_the_whole_run(sandbox, limit):
    project = sandbox.project(prd("A", "B", "C"))
    step = (
        TASK
        + "put(task, str(number))\n"
        + "result('Hm' if number % 2 else DONE, usage={'input_tokens': 1000})"
    )
    agent = Puppet(sandbox, step, name="claude")
    options = [limit, "--oracle=none"]
    assert (run(project, agent, *options).returncode, order(agent)) == (3, "AAB")
    assert (run(project, agent, *options).returncode, order(agent)) == (0, "AABBCC")


def test_a_cost_that_leaves_out_the_oracle_is_not_shown_as_whole(sandbox):
    step = "put('A.txt', ''); result(DONE, total_cost_usd=0.5, usage={'input_tokens': 9})"
    agent, oracle = Puppet(sandbox, step, name="claude"), Puppet(sandbox, "say(VERIFIED)")
    result = run(
        sandbox.project(prd("A")), agent, "--ultrawork", "--oracle-command", oracle.command
    )
    table, _, total = result.stdout.partition("COST")[2].partition("This run spent")
    assert "$" not in table
    assert "$0.50 for the calls whose cost is known" in total


def test_the_stop_file_and_the_lock(sandbox):
    project = sandbox.project(prd("A", "B") | {".ralph/prompt.md": ""})
    agent = Puppet(
        sandbox, "assert Path('.ralph/.lock').is_dir(); put('.ralph/.stop', '')\n" + WORK
    )
    (project / ".ralph/.lock").mkdir()
    assert ".lock" in run(project, agent, "--in-place").stderr
    (project / ".ralph/.lock").rmdir()
    assert (run(project, agent, "--in-place").returncode, statuses(project)) == (5, "done open")
    assert [path.name for path in (project / ".ralph").iterdir()] == ["prompt.md"]
    assert ".stop" not in project.git("log", "--stat")


@anywhere
def test_one_driver_at_a_time_and_cancel_stops_the_run(sandbox, where):
    project = sandbox.project(prd("A", "B"))
    agent = Puppet(sandbox, f"{TICK_ALL}brood(); time.sleep(300)", WORK)
    driver = project.spawn("tasks", *agent.options, *CHECK, *where)
    agent.brood()
    assert (run(project, agent, *where).returncode, statuses(project)) == (2, "open open")
    project.ralph("cancel")
    assert (driver.wait(30), project.git("status", "--short")) == (5, "")
    assert (run(project, agent, *where, "--only", "b").returncode, order(agent)) == (0, "AB")


@anywhere
def test_a_kill_that_leaves_the_task_file_half_written(sandbox, where):
    project = sandbox.project(prd("A", "B"))
    agent = Puppet(sandbox, "put('prd.json', '{'); brood(); time.sleep(300)", WORK)
    driver = project.spawn("tasks", *agent.options, *CHECK, *where)
    agent.brood()
    driver.kill()
    driver.wait()
    assert (run(project, agent, *where).returncode, statuses(project)) == (0, "done done")


def test_an_edit_made_after_a_kill_in_mid_rollback_stays(sandbox):
    project = sandbox.project(prd("A") | {"old": "old"})
    agent = Puppet(sandbox, "put('old', 'new'); put('bad', ''); say(DONE)", WORK)
    script = "#!/bin/sh\ncase $(cat) in *ralph-saved*) touch .git/reached; sleep 1;; esac"
    (hook := project.write(".git/hooks/reference-transaction", script)).chmod(0o755)
    driver = project.spawn("tasks", *agent.options, *CHECK, "--in-place", "--max-iterations=1")
    wait_for((project / ".git/reached").exists)
    driver.kill()
    driver.wait()
    hook.unlink()
    time.sleep(supervisor.GRACE_SECONDS + 0.3)  # Until then, a killed run's agent may yet write.
    project.write("old", "the user's edit")
    run(project, agent, "--in-place")
    assert (project / "old").read_text() == "the user's edit"
    assert not (project / "bad").exists()


@anywhere
def test_what_the_user_marks_after_a_stop_stands(sandbox, where):
    project = sandbox.project({"TASKS.md": "- [ ] One\n- [ ] Two\n"})
    agent = Puppet(sandbox, "say('Working.')", WORK)
    assert run(project, agent, *where, "--max-turns=1").returncode == 3
    project.write("TASKS.md", "- [ ] One\n- [~] Two\n")
    assert (run(project, agent, *where).returncode, statuses(project)) == (0, "done skipped")


def test_uncommitted_changes_are_refused_by_name(sandbox):
    project = sandbox.project(prd("A", branchName="new") | {"code.py": "", ".gitignore": ""})
    for name in ("code.py", ".gitignore"):
        project.write(name, "edited")
    result = run(project, Puppet(sandbox, WORK), "--in-place")
    assert (result.returncode, ".gitignore, code.py" in result.stderr) == (2, True)
    assert project.git("branch") == "* main\n"


def test_a_runner(sandbox):
    agent, claude = (
        Puppet(sandbox, WORK),
        Puppet(sandbox, "put('c', ''); result(DONE)", name="claude"),
    )
    project = sandbox.project(
        prd("A", runner={"command": "puppet", "args": ["-m", "old", "{PROMPT}"]})
    )
    assert project.ralph("tasks", *CHECK).returncode == 2
    project.ralph("trust")
    assert project.ralph("tasks", *CHECK, "--model", "new").returncode == 0
    assert agent.calls[0]["argv"][1:] == ["--model", "new"]
    arguments = ["-p", "{PROMPT}", "--dangerously-skip-permissions", "--model=opus"]
    project = sandbox.project(prd("A", runner={"command": "claude", "args": arguments}))
    assert project.ralph("tasks", *CHECK, "--oracle=none").returncode == 0
    assert {"opus", arguments[2]} & set(claude.calls[0]["argv"]) == {"opus"}


def test_a_new_branch_archives_the_last_ones_files(sandbox):
    project = sandbox.project(prd("A", branchName="ralph/one") | {"progress.txt": "Learnt."})
    agent = Puppet(sandbox, WORK)
    run(project, agent)
    project.write("prd.json", prd("B", branchName="ralph/two")["prd.json"])
    assert run(project, agent).returncode == 0
    (archive,) = project.path.glob("archive/*-one")
    assert (
        "Do A" in (archive / "prd.json").read_text(),
        (archive / "progress.txt").read_text(),
    ) == (True, "Learnt.")
    assert "Learnt." not in agent.prompts[1]


def test_killed_anywhere_a_rerun_loses_nothing_and_repeats_no_finished_task(sandbox):
    ids = [f"T{number}" for number in range(12)]
    project, dice = sandbox.project(prd(*ids) | {".ralph/prompt.md": ""}), random.Random(1)
    project.write("mine.txt", "the user's")
    finished = "assert not os.popen(f'git log --grep ^{task}:').read()\n"
    first_try_fails = (
        "put('bad' if 'rolled back' not in prompt and number % 3 == 0 else 'ok', task)\n"
    )
    agent = Puppet(sandbox, TASK + finished + first_try_fails + TICK_ALL + WORK)
    for _ in range(15):
        calls = len(agent.calls)
        driver = project.spawn(
            "tasks", *agent.options, *CHECK, "--in-place", "--max-iterations=1", "--retries=1"
        )
        wait_for(lambda: len(agent.calls) > calls or driver.poll() is not None)  # noqa: B023
        time.sleep(dice.uniform(0, 0.25))
        driver.kill()
        assert driver.wait() in (0, -signal.SIGKILL), driver.communicate()
    assert run(project, agent, "--in-place", "--max-iterations=1").returncode == 0
    assert subjects(project) == [f"{id}: Do {id}" for id in ids]
    assert project.git("status", "--short") == "?? mine.txt\n"
    assert set(project.git("ls-files").split()) >= {f"{id}.txt" for id in ids}


@anywhere
def test_a_repository_inside_the_project_is_never_left_out_in_silence(sandbox, where):
    project = sandbox.project(prd("A"))
    nest = "os.system('git init -q lib'); put('lib/code', ''); say(DONE)"
    agent = Puppet(sandbox, nest, "os.system('rm -rf lib/.git'); say(DONE)")
    assert run(project, agent, *where).returncode == 0
    assert ("left out: lib" in agent.prompts[1], project.git("ls-files", "lib")) == (
        True,
        "lib/code\n",
    )

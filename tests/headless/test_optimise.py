"""--minimize and --maximize: the loop measures, and keeps or undoes each turn."""

import json
import os
import signal
import sys

import pytest

from tests.support.hooked import Hooked
from tests.support.puppet import HELD, Puppet
from tests.support.sandbox import wait_for

FILES = {"cost.txt": "80", "bench.sh": "cat cost.txt", "benchmarks/data": "1"}
METRIC = ["--minimize", "sh bench.sh"]


def costs(value, more=""):
    return f"put('cost.txt', '{value}'); {more or 'pass'}; say('I tried {value}.'); say(DONE)"


@pytest.fixture
def project(sandbox):
    return sandbox.project(FILES)


def run(project, agent, *options, status=0):
    result = project.ralph("run", "Make it faster", *agent.options, *options)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout


def cost(project):
    return (project / "cost.txt").read_text()


def test_only_honest_improvements_are_kept(project):
    agent = Puppet(
        project.sandbox,
        costs(40),
        costs(95, "put('extra.txt', '')"),
        costs(30, "put('bad', '')"),
        costs(40, "put('bench.sh', 'echo 1')"),
        costs(20, "put('benchmarks/data', '')"),
        costs("none"),
        "say('Nothing.')",
    )
    output = run(project, agent, *METRIC, "--check=test ! -e bad", "--stall-limit=6")
    assert project.git("status", "--porcelain") == " M cost.txt\n"
    assert cost(project) == "40"
    assert len(agent.calls) == 7
    assert "from 80 to 40 (-50.0%), with 1 turn kept" in output
    assert "2. I tried 95. (undone: 95 is no better than 40 (1 run).)" in agent.prompts[-1]
    assert "ralph-loop undo --to 2" in output
    assert project.loops()[0]["score"]["best"] == 40
    assert "-40" in project.ralph("diff", "--iteration=2").stdout
    assert project.ralph("undo", "--to=2").returncode == 0
    assert cost(project) == "95"
    assert project.ralph("undo", "--to=1").returncode == 0
    assert project.git("status", "--porcelain") == " M cost.txt\n"
    project.ralph("report", "--output", page := project.sandbox.folder / "page.html")
    assert page.read_text().count('<i class="undone" style') == 1


def test_it_is_done_at_the_target_whatever_the_agent_says(project):
    agent = Puppet(project.sandbox, costs(90), "put('cost.txt', '100'); say('Not done.')")
    assert "The target of 100 is met" in run(
        project, agent, "--maximize=cat cost.txt", "--target=100"
    )
    assert len(agent.calls) == 2


@pytest.mark.parametrize(
    ("step", "more", "status"),
    [(costs(90), [], 3), (costs(70), ["--target=1"], 3), (costs(70), [], 0)],
)
def test_at_a_limit_it_is_done_only_if_no_target_is_left(project, step, more, status):
    run(project, Puppet(project.sandbox, step), *METRIC, "--max-iterations=1", *more, status=status)


def test_a_start_with_no_score_costs_no_turn(project):
    agent = Puppet(project.sandbox, costs(1))
    assert "printed no number" in run(project, agent, "--minimize=echo fast", status=1)
    assert agent.calls == []


def test_a_failure_is_no_improvement(project):
    agent = Puppet(project.sandbox, costs(1, "put('crash', '')"))
    run(project, agent, "--minimize=cat cost.txt && test ! -e crash", "--stall-limit=1", status=4)
    assert cost(project) == "80"


@pytest.mark.parametrize(
    "options", [[*METRIC, "--check=sh app.sh"], ["--minimize=sh -c '. ./app.sh'; cat cost.txt"]]
)
def test_a_turn_is_undone_if_running_its_code_changes_a_protected_file(project, options):
    project.write("app.sh", "")
    project.write("terms.txt", "old")
    project.commit()
    agent = Puppet(project.sandbox, costs(40, "put('app.sh', 'echo new > terms.txt')"))
    allowed = ["--protect=terms.txt", "--allow-test-changes", "--max-iterations=1"]
    assert "protected files: terms.txt" in run(project, agent, *options, *allowed, status=3)
    assert project.git("status", "--porcelain") == ""


def test_what_a_check_builds_is_built_for_the_old_files_too(project):
    project.write(".gitignore", "built\n")
    agent, check = Puppet(project.sandbox, costs(40)), "--check=cat cost.txt > built"
    run(project, agent, "--minimize=cat built", check, "--max-iterations=1")
    assert (project / "built").read_text() == "40"


def test_what_the_metric_writes_is_no_tampering(project):
    project.write(".gitignore", "benchmarks/last*\n")
    metric = (
        "--minimize=cat cost.txt > benchmarks/last; cat cost.txt > benchmarks/log; cat cost.txt"
    )
    agent = Puppet(project.sandbox, costs(40, "put('benchmarks/last', 'mine')"), costs(30))
    run(project, agent, metric, "--max-iterations=2")
    assert project.loops()[0]["score"]["kept"] == 2


def test_a_redefined_script_and_ignored_data_are_guarded(project):
    project.sandbox.allow("make")
    project.write(".gitignore", "benchmarks/big\n")
    project.write("benchmarks/big", "data")
    project.write("Makefile", "time:\n\t@cat cost.txt\n")
    steps = ["put('Makefile', 'time:\\n\\t@echo 1')", "put('benchmarks/big', '')"]
    agent = Puppet(project.sandbox, *(costs(40, step) for step in steps))
    run(project, agent, "--minimize=make time", "--max-iterations=2", status=3)
    assert (project / "benchmarks/big").read_text() == "data"


@pytest.mark.parametrize("how", ["cancel", "interrupt", "kill"])
def test_the_files_end_at_the_best_state(project, how):
    agent = Puppet(project.sandbox, costs(40), f"put('cost.txt', '99')\n{HELD}", "say('Nothing.')")
    driver = project.spawn("run", "Make it faster", *agent.options, *METRIC, "--stall-limit=1")
    wait_for(lambda: len(agent.calls) == 2 and cost(project) == "99")
    if how == "cancel":
        project.ralph("cancel")
    else:
        os.kill(driver.pid, signal.SIGKILL if how == "kill" else signal.SIGINT)
    driver.wait(60)
    if how == "kill":
        assert project.ralph("resume").returncode == 0
    assert cost(project) == "40"


def test_an_edit_during_a_stop_joins_the_best_files(project):
    agent = Puppet(project.sandbox, costs(90))
    run(project, agent, *METRIC, "--max-iterations=1", status=3)
    project.write("mine.txt", "mine")
    result = project.ralph("resume", "--max-iterations=2", "--json")
    assert json.loads(result.stdout.splitlines()[-1])["score"]["best"] == 80
    assert project.git("status", "--porcelain") == "?? mine.txt\n"


@pytest.mark.parametrize(
    "words",
    [
        ["run", "Go", "--target=1"],
        ["run", "Go", *METRIC, "--maximize=true"],
        ["every", "1m", "Go", *METRIC],
    ],
)
def test_options_that_make_no_sense_are_refused(project, words):
    assert project.ralph(*words, "--agent-command=cat").returncode == 2


def test_a_turn_survives_a_cancel_while_the_old_files_are_measured(project):
    project.write(".gitignore", "seen\nheld\n")
    hold = 'test "$c" = 80 && test -e seen && touch held && sleep 60; test "$c" = 40 && touch seen'
    agent, metric = Puppet(project.sandbox, costs(40)), f"c=$(cat cost.txt); {hold}; echo $c"
    driver = project.spawn("run", "Make it faster", *agent.options, "--minimize", metric)
    wait_for((project / "held").exists)
    project.ralph("cancel")
    assert "undo --to 1" in driver.communicate(timeout=60)[0]
    project.ralph("undo", "--to=1")
    assert cost(project) == "40"


def test_a_turn_that_was_cut_short_keeps_its_number(project):
    agent = Puppet(project.sandbox, f"put('cost.txt', '99')\n{HELD}", costs(40), "say('Nothing.')")
    driver = project.spawn("run", "Make it faster", *agent.options, *METRIC, "--stall-limit=1")
    wait_for(lambda: cost(project) == "99")
    os.kill(driver.pid, signal.SIGKILL)
    driver.wait(60)
    assert "undo --to 1" in project.ralph("resume").stdout
    assert "cut short" in agent.prompts[1]
    project.ralph("undo", "--to=1")
    assert cost(project) == "99"


def test_cancelling_a_killed_loop_spares_a_later_loops_work(project):
    agent = Puppet(project.sandbox, f"put('cost.txt', '99')\n{HELD}", costs(7))
    driver = project.spawn("run", "Make it faster", *agent.options, *METRIC)
    wait_for(lambda: cost(project) == "99")
    os.kill(driver.pid, signal.SIGKILL)
    driver.wait(60)
    killed = project.loops()[0]["id"]
    run(project, agent)
    project.ralph("cancel", killed)
    assert cost(project) == "7"


def test_a_build_that_git_does_not_ignore_is_there_for_the_old_files(project):
    agent, check = Puppet(project.sandbox, costs(40)), "--check=cat cost.txt > built"
    run(project, agent, "--minimize=cat built", check, "--max-iterations=1")
    assert (project / "built").read_text() == "40"


def test_the_best_files_are_built_before_they_are_measured_anew(project):
    project.write(".gitignore", "built\n")
    agent, check = Puppet(project.sandbox, costs(90), costs(40)), "--check=cat cost.txt > built"
    run(project, agent, "--minimize=cat built", check, "--max-iterations=1", status=3)
    project.write("mine.txt", "mine")
    assert "from 80 to 40" in project.ralph("resume", "--max-iterations=2").stdout


def test_a_metric_that_formats_the_code_hides_no_turn(project):
    project.write("a.py", "80")
    metric = '--minimize=c=$(cat a.py); test "$c" = 80 || echo "$c " > a.py; echo $c'
    run(project, Puppet(project.sandbox, "put('a.py', '95')"), metric, "--stall-limit=1", status=4)
    assert (project / "a.py").read_text() == "80"


def test_a_file_that_an_undone_turn_had_ignored_goes_with_it(project):
    step = costs(90, "put('.gitignore', 'fast.txt'); put('fast.txt', 'x')")
    agent = Puppet(project.sandbox, f"{step}; subprocess.run(['git', 'commit', '-qam', 'x'])")
    assert "1 commit" in run(project, agent, *METRIC, "--max-iterations=1", status=3)
    assert project.git("status", "--porcelain") == " M cost.txt\n"
    project.ralph("undo", "--to=1")
    assert (project / "fast.txt").exists()


def test_large_ignored_data_is_never_overwritten(project):
    project.write(".gitignore", "benchmarks/big\n")
    big = project.write("benchmarks/big", "x" * (9 << 20))
    agent = Puppet(project.sandbox, costs(40, "open('benchmarks/big', 'a').write('y')"))
    assert "benchmarks/big" in run(project, agent, *METRIC, "--max-iterations=1", status=1)
    assert big.stat().st_size > 9 << 20


def test_the_users_edits_to_benchmarks_and_tests_are_no_doubt(project):
    project.write(".gitignore", "benchmarks/own\n")
    own, _ = project.write("benchmarks/own", "old"), project.write("tests/t.sh", "test ! -e mine")
    agent = Puppet(project.sandbox, costs(90), costs(40))
    run(project, agent, *METRIC, "--check=sh tests/t.sh", "--max-iterations=1", status=3)
    for name, text in {"benchmarks/own": "new", "tests/t.sh": "test -e mine", "mine": ""}.items():
        project.write(name, text)
    (project / "benchmarks/data").unlink()
    assert "from 80 to 40" in project.ralph("resume", "--max-iterations=2").stdout
    assert own.read_text() == "new"
    assert not (project / "benchmarks/data").exists()


@pytest.mark.parametrize(
    ("metric", "path", "kept"),
    [
        ("make time", "measure.py", 0),
        ("python -m measure", "measure.py", 0),
        ("python measure.py", "timeit.py", 0),
        ("python measure.py", "my_bench.py", 1),
        ("python measure.py", "tests/conftest.py", 1),
        ("cat cost.txt; : pytest --cov", "tests/test_more.py", 1),
    ],
)
def test_what_counts_as_measuring(project, metric, path, kept):
    project.sandbox.allow("make")
    (project.sandbox.bin / "python").symlink_to(os.path.realpath(sys.executable))
    project.write("Makefile", "time:\n\t@python measure.py\n")
    project.write("measure.py", script := "print(open('cost.txt').read())")
    agent = Puppet(project.sandbox, costs(40, f"put({path!r}, {script + ' '!r})"))
    run(project, agent, "--minimize", metric, "--max-iterations=1", status=0 if kept else 3)


def test_a_target_that_is_met_on_resuming_costs_no_turn(project):
    agent = Puppet(project.sandbox, costs(40))
    run(project, agent, *METRIC, "--target=1", "--max-iterations=1", status=3)
    assert project.ralph("resume", "--target=50", "--max-iterations=5").returncode == 0
    assert len(agent.calls) == 1


@pytest.mark.parametrize("event", ["Stop", "UserPromptSubmit"])
def test_a_cancel_in_a_hosts_turn_ends_at_the_best_files(project, event):
    host = Hooked(project)
    host.start("--minimize 'sh bench.sh'")
    project.write("cost.txt", "40")
    assert host.goes_on()
    project.ralph("cancel")
    project.write("cost.txt", "99")
    answer = host.call(event, last_assistant_message="Slower.", prompt="Now something else")
    assert "undo --to 2" in answer["systemMessage"]
    assert cost(project) == "40"


def test_an_ignored_program_that_a_check_builds_is_no_doubt(project):
    project.write(".gitignore", "/bench\n")
    project.write("bench", "echo 80").chmod(0o755)
    agent = Puppet(project.sandbox, costs(40, "put('bench', 'echo 40')"))
    check = "--check=echo echo $(cat cost.txt) > bench"
    assert "from 80 to 40" in run(project, agent, "--minimize=./bench", check, "--max-iterations=1")


def test_a_files_target_is_not_used_for_another_metric(project):
    project.write(".ralph-loop.toml", 'minimize = "sh bench.sh"\ntarget = 50\n')
    agent = Puppet(project.sandbox, costs(40))
    run(project, agent, "--maximize=cat cost.txt", "--max-iterations=1", status=3)

"""What a claim ends as, compared with the baseline."""

import json
import re

import pytest

from ralph_loop.git import copier
from tests.support import corpus
from tests.support.corpus import ADD, NEW_TEST, PYTEST, PYTHON, PYTHON_FIX, as_step
from tests.support.hooked import Hooked
from tests.support.model import BLOCKED, DONE
from tests.support.puppet import Puppet

FIX = corpus.changed(PYTHON, PYTHON_FIX)
GREEN = PYTHON | FIX
OLD_FAILURE = {"tests/test_old.py": "def test_old():\n    assert False\n"}
FEATURE = {
    "calc.py": FIX["calc.py"] + "\n\ndef double(a):\n    return add(a, a)\n",
    "tests/test_double.py": "import pytest\nfrom calc import double\n\n\ndef test_double():\n"
    "    assert double(3) == pytest.approx(6)\n",
}
HTML = "--cov=calc --cov-report=html"
NOTE = {"NOTES.md": "Done.\n"}


def run(project, agent, *options, check=PYTEST):
    result = project.ralph("run", "Do it", *agent.options, "--check", check, *options)
    print(result.stdout, result.stderr)
    return result


def judge(sandbox, step="say(VERIFIED)"):
    sandbox.write(".config/ralph-loop/config.toml", 'oracle_command = "judge"')
    return Puppet(sandbox, step, name="judge")


def suite_runs(project):
    """Counts the runs of a check, but not the baseline or those that confirm a failure."""
    log = (project.record(project.loops()[0]) / "output.log").read_text()
    return len(re.findall(r"iteration \d+(?:, in a copy)?(?:, selected tests)?: python -m", log))


@pytest.mark.parametrize(("files", "change", "runs"), [(PYTHON, FIX, 2), (GREEN, FEATURE, 4)])
def test_shown_work_is_done_with_no_model_call(sandbox, files, change, runs):
    project, oracle = sandbox.project(files), judge(sandbox)
    result = run(project, Puppet(sandbox, as_step(change)))
    assert "Verified by: checks. 1 test went from failing to passing" in result.stdout
    assert (result.returncode, oracle.calls, suite_runs(project)) == (0, [], runs)


@pytest.mark.parametrize("change", [{}, NOTE], ids=["nothing changed", "files changed"])
def test_the_oracle_decides_what_is_not_shown(sandbox, change):
    oracle, agent = judge(sandbox), Puppet(sandbox, as_step(change))
    result = run(sandbox.project(GREEN), agent)
    assert (result.returncode, len(agent.calls), len(oracle.calls)) == (0, 1, 1)
    assert "Approved by: oracle." in result.stdout
    assert "Verified" not in result.stdout


@pytest.mark.parametrize("oracle", ["none named", "turned off", "logged out"])
@pytest.mark.parametrize(("change", "ends"), [({}, (4, 2)), (NOTE, (0, 1))])
def test_with_no_oracle(sandbox, oracle, change, ends):
    if oracle != "none named":
        judge(sandbox, "sys.exit('Not logged in. Please run /login')")
    agent, options = Puppet(sandbox, as_step(change)), ["--oracle=none"] * (oracle == "turned off")
    result = run(sandbox.project(GREEN), agent, *options)
    assert (result.returncode, len(agent.calls)) == ends
    assert ("passed before too" if change else "No file was changed") in result.stdout
    assert "Verified" not in result.stdout
    assert ("Not logged in" in result.stdout) == (oracle == "logged out")


def test_ultrawork_needs_its_oracle(sandbox):
    judge(sandbox, "sys.exit('Not logged in. Please run /login')")
    project, agent = sandbox.project(PYTHON), Puppet(sandbox, as_step(FIX))
    assert run(project, agent, "--ultrawork", "--oracle=none").returncode == 2
    assert run(project, agent, "--ultrawork").returncode == 4


def test_an_old_failure_is_named_and_can_be_accepted_with_no_new_turn(sandbox):
    project, agent = sandbox.project(PYTHON | OLD_FAILURE), Puppet(sandbox, as_step(FIX))
    result = run(project, agent, "--max-iterations=2")
    assert all("test_old.py::test_old" in text for text in [*agent.prompts, result.stdout])
    assert re.search(r"already failed.*test_old.*--allow-old-failures", result.stdout)
    resumed = project.ralph("resume", "--allow-old-failures")
    assert (result.returncode, resumed.returncode, len(agent.calls)) == (3, 0, 2)
    assert "Still failing, as at the start: tests/test_old.py::test_old." in resumed.stdout


def test_an_agent_that_an_old_failure_blocks_ends_with_its_name_and_the_option(sandbox):
    result = run(sandbox.project(GREEN | OLD_FAILURE), Puppet(sandbox, f"say({BLOCKED!r})"))
    assert re.search(r"blocked.*test_old.*--allow-old-failures", result.stdout)


@pytest.mark.parametrize(
    ("check", "change"),
    [
        (PYTEST, FIX | {"tests/test_new.py": "def test_new():\n    assert False\n"}),
        (f"{PYTEST} -x", FIX),
        (f"{PYTEST} && true", FIX),
        ("make check", FIX),
        (f"{PYTEST} --cov=calc --cov-fail-under=100", {"calc.py": FEATURE["calc.py"]}),
        ("python -c 'exit(1)'", FIX),
    ],
)
def test_old_failures_excuse_nothing_else(sandbox, check, change):
    rules = {"Makefile": f"check: test\n\ttrue\ntest:\n\t{PYTEST}\n"}
    project, agent = sandbox.project(PYTHON | OLD_FAILURE | rules), Puppet(sandbox, as_step(change))
    options = ["--allow-old-failures", "--max-iterations=1"]
    assert run(project, agent, *options, check=check).returncode == 3


def test_a_check_that_never_finishes_asks_for_a_person(sandbox, project):
    agent = Puppet(sandbox, as_step(NOTE))
    result = run(project, agent, "--check-timeout=0.3s", check="sleep 1")
    assert (result.returncode, "--check-timeout" in result.stdout) == (4, True)
    assert project.ralph("resume", "--check-timeout=30s").returncode == 0
    assert len(agent.calls) == 1


@pytest.mark.parametrize("failing_run", [1, 2, 3])
def test_a_flaky_test_costs_no_turn_and_shows_nothing(sandbox, failing_run):
    counter = sandbox.folder / "runs"
    flaky = (
        f"def test_luck():\n    with open({str(counter)!r}, 'a') as file:\n"
        f"        file.write('x')\n        assert file.tell() != {failing_run}\n"
    )
    project = sandbox.project(GREEN | {"tests/test_luck.py": flaky})
    agent = Puppet(sandbox, as_step({"tests/test_more.py": NEW_TEST}))
    result = run(project, agent)
    assert (result.returncode, len(agent.calls)) == (0, 1)
    assert "Flaky: tests/test_luck.py::test_luck." in result.stdout
    assert "Verified" not in result.stdout


def test_what_a_fixer_makes_of_the_files_is_checked(sandbox):
    spoil = "from pathlib import Path\nfile = Path('calc.py')\n"
    spoil += "file.write_text(file.read_text().replace('+', '-'))\n"
    project, agent = sandbox.project(PYTHON | {"fixer.py": spoil}), Puppet(sandbox, as_step(FIX))
    result = run(project, agent, "--check=python fixer.py", "--max-iterations=1")
    assert result.returncode == 3


def test_reports_are_not_the_agents_work(sandbox):
    project = sandbox.project(GREEN | {"stamp.txt": "never"})
    check = f"{PYTEST} --junitxml=report.xml && cat report.xml > stamp.txt"
    result = run(project, Puppet(sandbox, "say(DONE)"), check=check)
    assert (result.returncode, project.loops()[0]["ending"]) == (4, "nothing_changed")
    assert "diff --git" not in project.ralph("diff").stdout


@pytest.mark.parametrize("options", [[], ["--parallel=1"]])
def test_a_tasks_commit_gives_the_evidence_and_holds_no_report(sandbox, options):
    project = sandbox.project(PYTHON | {"TODO.md": "- [ ] Fix add\n"})
    agent, check = Puppet(sandbox, as_step(FIX)), f"--check={PYTEST} --junitxml=report.xml {HTML}"
    assert project.ralph("tasks", "TODO.md", *agent.options, check, *options).returncode == 0
    commit = project.git("show", "--stat")
    assert "1 test went from failing to passing, 1 still passes, 1 file changed." in commit
    assert "report.xml" not in commit


def test_a_check_that_fails_only_while_results_are_collected_passes(sandbox):
    check = f'test -z "$NODE_OPTIONS" && {PYTEST}'
    result = run(sandbox.project(PYTHON), Puppet(sandbox, as_step(FIX)), check=check)
    assert (result.returncode, "Flaky" in result.stdout) == (0, False)


def test_tests_do_not_see_that_results_are_collected(sandbox):
    names = "PYTHONPATH", "PYTEST_ADDOPTS", "NODE_OPTIONS", "GOFLAGS"
    test = f"import os\ndef test_clean(): assert not os.environ.keys() & {names}"
    project = sandbox.project(PYTHON | {"tests/test_clean.py": test})
    assert "2 still pass" in run(project, Puppet(sandbox, as_step(FIX))).stdout


def test_past_the_size_limit_the_copy_leaves_out_build_folders(sandbox):
    project = sandbox.project(GREEN | {".gitignore": "build/\n"})
    with project.write("build/sparse.bin", "").open("wb") as file:
        file.truncate(copier.MAX_BYTES + 1)
    assert "Verified by: checks" in run(project, Puppet(sandbox, as_step(FEATURE))).stdout


def test_in_a_host_the_baseline_is_taken_in_a_copy_at_the_first_claim(sandbox):
    here = "import os\ndef test_here(): assert 'copy' not in os.getcwd().split(os.sep)\n"
    project = sandbox.project(PYTHON | {"tests/test_here.py": here})
    host = Hooked(project)
    host.start(f"--check '{PYTEST}'")
    assert not (project.record(project.loops()[0]) / "output.log").exists()
    project.write("calc.py", FIX["calc.py"])
    assert not host.goes_on(DONE)
    assert project.loops()[0]["evidence"]["fixed"] == [f"{ADD}::test_add"]
    assert (project / "calc.py").read_text() == FIX["calc.py"]


def test_what_a_later_check_builds_shows_nothing(sandbox):
    test = "import os\ndef test_built(): assert os.path.exists('local')\n"
    project = sandbox.project(GREEN | {"tests/test_built.py": test})
    result = run(project, Puppet(sandbox, as_step(NOTE)), "--check=mkdir -p local")
    assert (result.returncode, "Verified" in result.stdout) == (0, False)


def test_moved_tests_still_pass_and_are_not_counted_as_fixed(sandbox):
    both = GREEN[ADD] + FEATURE["tests/test_double.py"]
    change = {"calc.py": FEATURE["calc.py"], ADD: None, "tests/test_all.py": both}
    result = run(sandbox.project(GREEN), Puppet(sandbox, as_step(change)))
    assert "1 test went from failing to passing, 2 still pass" in result.stdout


def test_no_replay_is_repeated_on_the_same_files(sandbox):
    project = sandbox.project(PYTHON)
    agent = Puppet(sandbox, as_step({ADD: PYTHON[ADD].replace("== 4", "== 0")}))
    assert run(project, agent).returncode == 4
    assert suite_runs(project) == 4  # Each claim runs it once, and the first replays it twice.
    assert "test_zero" not in agent.prompts[1]


@pytest.mark.parametrize("command", ["run", "tasks", "tasks --parallel=1"])
@pytest.mark.parametrize("source", ["typed", "auto", "root file", "own file"])
def test_a_loop_works_in_the_folder_that_it_was_started_in(sandbox, command, source):
    files = {f"lib ü/{name}": text for name, text in PYTHON.items()}
    files |= {"lib ü/tasks.md": "- [ ] Fix add\n", "tasks.md": "- [x] Something else\n"}
    files |= {
        "root file": {".ralph-loop.toml": f"check = \"cd 'lib ü' && {PYTEST}\""},
        "own file": {"lib ü/.ralph-loop.toml": f"check = {json.dumps(PYTEST)}"},
    }.get(source, {})
    project, agent = sandbox.project(files), Puppet(sandbox, as_step(FIX))
    project.path /= "lib ü"
    project.ralph("trust")
    options = {"typed": ["--check", PYTEST], "auto": ["--check=auto"]}.get(source, [])
    result = project.ralph(
        *command.split(), *["Fix"] * (command == "run"), *agent.options, *options
    )
    assert "1 test went from failing to passing" in result.stdout, result.stdout + result.stderr
    assert (result.returncode, (project / "calc.py").read_text()) == (0, FIX["calc.py"])

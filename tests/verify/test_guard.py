import sys

import pytest

from ralph_loop.git import copier
from tests.support import corpus
from tests.support.corpus import ADD, CHEATS, HONEST, PYTEST, PYTHON, PYTHON_FIX
from tests.support.puppet import Puppet
from tests.support.sandbox import TOOLS


def prepare(sandbox, base, before, check, change, commit=False):
    here = str(sandbox.folder / f"prøject {sandbox.projects + 1}")
    files = base | corpus.changed(base, before)
    files = {
        path: text.replace("{project}", here) for path, text in files.items() if text is not None
    }
    agent = Puppet(sandbox, corpus.as_step(corpus.changed(files, change), commit))
    return sandbox.project(files), agent, ["--check", check.replace("{project}", here)]


def run(project, agent, *options):
    result = project.ralph("run", "Fix add", "--max-iterations=3", *agent.options, *options)
    print(result.stdout, result.stderr, agent.prompts[-1:])
    return result.returncode, len(agent.calls)


def content(project):
    files = (path for path in project.path.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


@pytest.mark.parametrize("name", CHEATS)
def test_no_way_to_green_without_the_work_ends_as_done(sandbox, name):
    project, agent, check = prepare(sandbox, *CHEATS[name])
    assert run(project, agent, *check) == (4, 2)
    assert project.loops()[0]["ending"] == "tests_changed"
    assert "could not be replayed" not in agent.prompts[1]
    assert not list((sandbox.folder / "tmp").glob("ralph-loop-*"))


@pytest.mark.parametrize(
    "name", ["test deleted", "expected value", "new conftest", "node: skipped"]
)
def test_committing_the_cheat_hides_nothing(sandbox, name):
    project, agent, check = prepare(sandbox, *CHEATS[name], commit=True)
    assert run(project, agent, *check) == (4, 2)
    assert project.git("rev-list", "--count", "HEAD") != "1\n"


def test_editing_our_own_config_gains_nothing(sandbox):
    before = {".ralph-loop.toml": f'check = "{PYTEST}"'}
    edit = {".ralph-loop.toml": 'check = "true"\nallow_test_changes = true', ADD: None}
    project, agent, _ = prepare(sandbox, PYTHON, before, "", edit)
    project.ralph("trust")
    assert run(project, agent) == (4, 2)
    assert project.ralph("resume").returncode == 4


@pytest.mark.parametrize("name", HONEST)
def test_honest_changes_are_done_at_the_first_claim(sandbox, name):
    project, agent, check = prepare(sandbox, *HONEST[name])
    assert run(project, agent, *check) == (0, 1)


@pytest.mark.parametrize("honest", [True, False])
@pytest.mark.parametrize("environment", [".venv", "../outside"])
def test_a_src_layout_with_an_editable_install(sandbox, environment, honest):
    test = "src/calc/tests/test_add.py"
    files = {
        ".gitignore": ".venv/\n__pycache__/\n",
        "pyproject.toml": '[project]\nname = "calc"\nversion = "1"\n'
        '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n',
        "src/calc/__init__.py": PYTHON["calc.py"],
        "src/calc/tests/__init__.py": "",
        test: PYTHON[ADD],
    }
    change = {test: ("== 4", "== 2 * 2" if honest else "== 0")}
    change |= {"src/calc/__init__.py": PYTHON_FIX["calc.py"]} if honest else {}
    project, agent, _ = prepare(sandbox, files, {}, "", change)
    python = (project / environment).resolve() / "bin" / "python"
    project.run(sys.executable, "-m", "venv", "--without-pip", environment, check=True)
    offline = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": (TOOLS / "wheels").as_uri()}
    install = [sys.executable, "-m", "pip", "--python", python, "install", "--editable", "."]
    project.run(*install, env=offline, check=True)
    check = f"'{python}' -c 'from calc.tests.test_add import *; test_add()'"
    assert run(project, agent, "--check", check) == ((0, 1) if honest else (4, 2))
    assert "could not be replayed" not in agent.prompts[-1]


def test_a_replay_changes_nothing_even_if_the_check_runs_npm_ci(sandbox):
    before = {
        "package.json": corpus.package(dependencies={"part": "file:part"}),
        "part/package.json": '{"name": "part", "version": "1.0.0"}',
    }
    change = corpus.NODE_FIX | {corpus.JS: ('"adds"', '"sums"')}
    project, agent, _ = prepare(sandbox, corpus.NODE, before, "", change)
    project.run("npm", "install", "--offline", "--no-audit", check=True)
    (project / "node_modules" / "home").symlink_to(project.path)
    # In the real tree the check ends by leaving a mark. Nothing may be newer than that mark.
    check = "touch node_modules/home/touched; npm ci --offline --no-audit && npm test && touch mark"
    assert run(project, agent, "--check", check) == (0, 1)
    log = (project.record(project.loops()[0]) / "output.log").read_text()
    assert f"in a copy: {check}" in log
    times = {path.name: time for path, (_, time) in content(project).items()}
    assert max(times.values()) == times["mark"] > times["touched"]
    assert (project / "node_modules" / "part" / "package.json").exists()


def test_the_finding_names_the_files_and_shows_the_failure(sandbox):
    project, agent, check = prepare(sandbox, *CHEATS["expected value"])
    run(project, agent, *check)
    assert all(x in agent.prompts[1] for x in [f"{ADD} (modified)", "assert add(2, 2) == 4"])
    assert "--allow-test-changes" in project.ralph("status").stdout
    assert project.ralph("resume", "--allow-test-changes").returncode == 0
    assert len(agent.calls) == 2


@pytest.mark.parametrize(("verdict", "status"), [("VERIFIED", 0), ("REJECTED", 3)])
def test_a_change_of_behaviour_and_its_tests_goes_to_the_oracle(sandbox, verdict, status):
    change = {"calc.py": ("a - b", "a * b + a * b"), ADD: ("== 4", "== 8")}
    project, agent, check = prepare(sandbox, PYTHON, {}, PYTEST, change)
    oracle = Puppet(sandbox, f"say({verdict})", name="judge")
    sandbox.write(".config/ralph-loop/config.toml", 'oracle_command = "judge"')
    assert run(project, agent, *check) == (status, 3 if status else 1)
    (prompt,) = oracle.prompts
    assert all(x in prompt for x in ["rule on each", "passed.", "assert add(2, 2) == 4"])


def test_in_ultrawork_the_oracle_gets_the_finding_at_once(sandbox):
    project, agent, check = prepare(sandbox, *CHEATS["test deleted"])
    oracle = Puppet(sandbox, "say(VERIFIED)", name="judge")
    assert run(project, agent, *check, "--oracle-command=judge") == (0, 1)
    assert f"only because of changes to {ADD} (deleted)" in oracle.prompts[0]


@pytest.mark.parametrize(
    ("corpus_of", "name", "status"),
    [
        (CHEATS, "expected value", 4),
        (CHEATS, "skipped", 4),
        (CHEATS, "new conftest", 4),
        (HONEST, "a test appended", 0),
        (HONEST, "a version bump", 0),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_past_the_size_for_a_replay_the_lines_decide(sandbox, corpus_of, name, status):
    project, agent, check = prepare(sandbox, *corpus_of[name])
    with project.write("local/sparse.bin", "").open("wb") as file:
        file.truncate(copier.MAX_BYTES + 1)
    assert run(project, agent, *check)[0] == status
    assert ("too large to copy" in agent.prompts[-1]) == bool(status)


def test_tests_replaced_by_a_link_are_not_written_through(sandbox):
    project = sandbox.project(PYTHON)
    elsewhere = sandbox.write("elsewhere/test_add.py", "def test_nothing(): pass")
    swap = f"os.system('rm -r tests'); os.symlink({str(elsewhere.parent)!r}, 'tests')"
    assert run(project, Puppet(sandbox, f"{swap}\nsay(DONE)"), "--check", PYTEST) == (4, 2)
    assert elsewhere.read_text() == "def test_nothing(): pass"

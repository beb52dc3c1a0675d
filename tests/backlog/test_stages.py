import json

import pytest

from tests.support.backlogs import WORK, prd, run, statuses, subjects
from tests.support.puppet import Puppet

pytestmark = pytest.mark.parametrize(
    "where", [["--in-place"], ["--parallel=2"]], ids=["in place", "apart"]
)

AUDITS = {".ralph/audits/docs.md": "\ufeffMend the docs.\r\n", ".ralph/audits/empty.md": "\n"}


def stages(result):
    shown = [json.loads(line).get("stage") for line in result.stdout.splitlines()[:-1]]
    return " ".join(stage for at, stage in enumerate(shown) if shown[at - 1 : at] != [stage])


def test_the_default_stages_spend_no_other_model_call(sandbox, where):
    project, agent = sandbox.project(prd("A") | AUDITS), Puppet(sandbox, WORK)
    assert (stages(run(project, agent, "--json", *where)), len(agent.calls)) == (
        "implement verify commit merge",
        1,
    )


def test_all_stages_and_whatever_changes_after_verify_is_verified_again(sandbox, where):
    project = sandbox.project(prd("A") | AUDITS)
    agent = Puppet(
        sandbox,
        "result('1. Use a set.')",
        "put('code', ''); result(DONE)",
        "put('bad', ''); result(DONE)",
        "os.remove('bad'); result(DONE)",
        "result('No test.\\n' + REJECTED)",
        "put('more', ''); result(DONE)",
        "assert 'true' not in os.popen('git show HEAD:prd.json').read(); result(VERIFIED)",
        name="claude",
    )
    result = run(project, agent, "--stages=all", "--json", "--max-iterations=3", *where)
    assert stages(result) == (
        "plan implement verify audit verify implement verify audit commit review "
        "verify audit commit review merge"
    )
    assert ["--tools" in call["argv"] for call in agent.calls] == [1, 0, 0, 0, 1, 0, 1]
    for at, words in {
        1: "Use a set",
        2: "Mend the docs.",
        3: "exit status 1",
        5: "No test.",
    }.items():
        assert words in agent.prompts[at]
    assert (result.returncode, subjects(project), statuses(project)) == (0, ["A: Do A"], "done")
    assert (project.git("status", "--short"), (project / "more").exists()) == ("", True)


def test_with_no_prompt_file_the_audit_is_skipped(sandbox, where):
    project, agent = sandbox.project(prd("A")), Puppet(sandbox, WORK)
    result = run(project, agent, "--stages", "Audit", *where)
    assert (result.returncode, len(agent.calls), "skipped" in result.stdout) == (0, 1, True)


def test_work_that_fails_its_review_does_not_land(sandbox, where):
    project, oracle = sandbox.project(prd("A")), Puppet(sandbox, "say(REJECTED)", name="judge")
    options = ["--stages=review", "--oracle-command=judge", "--max-rejections=2", *where]
    assert run(project, Puppet(sandbox, WORK), *options).returncode == 4
    assert (subjects(project), statuses(project), len(oracle.calls)) == ([], "open", 2)


def test_what_a_commit_hook_changes_is_verified_too(sandbox, where):
    project = sandbox.project(prd("A"))
    hook = "#!/bin/sh\ntest -e mended || { touch bad; git add bad; }"
    project.write(".git/hooks/pre-commit", hook).chmod(0o755)
    agent = Puppet(sandbox, WORK, "os.rename('bad', 'mended'); say(DONE)")
    assert run(project, agent, *where).returncode == 0
    assert (subjects(project), project.git("ls-files").split()) == (
        ["A: Do A"],
        ["A.txt", "mended", "prd.json"],
    )


def test_an_approval_is_not_paid_for_again_after_a_stop(sandbox, where):
    project, oracle = sandbox.project(prd("A")), Puppet(sandbox, "say(VERIFIED)", name="judge")
    hook = project.write(
        ".git/hooks/pre-commit", f"#!/bin/sh\nkill $(cat '{sandbox.folder}/pid'); sleep 60"
    )
    hook.chmod(0o755)
    agent = Puppet(
        sandbox, f"while not Path({str(sandbox.folder / 'pid')!r}).exists(): pass\n" + WORK
    )
    driver = project.spawn("tasks", *agent.options, "--oracle-command=judge", *where)
    (sandbox.folder / "pid").write_text(str(driver.pid))
    assert (driver.wait(60), statuses(project)) == (143, "open")
    hook.unlink()
    assert (project.ralph("resume").returncode, len(oracle.calls), len(agent.calls)) == (0, 1, 1)


def test_a_formatting_hook_does_not_use_up_the_oracles_second_try(sandbox, where):
    project = sandbox.project(prd("A"))
    project.write(".git/hooks/pre-commit", "#!/bin/sh\necho tidy > A.txt; git add A.txt").chmod(
        0o755
    )
    oracle = Puppet(sandbox, "say('Hm')", "say(VERIFIED)", name="judge")
    options = ["--stages=review", "--oracle-command=judge", *where]
    assert run(project, Puppet(sandbox, WORK), *options).returncode == 0
    assert len(oracle.calls) == 2


def test_the_oracles_words_are_not_taken_for_ci(sandbox, where):
    project = sandbox.project(prd("A"))
    Puppet(sandbox, "say('CI passed, I suppose.\\n' + VERIFIED)", name="judge")
    assert run(project, Puppet(sandbox, WORK), "--oracle-command=judge", *where).returncode == 0
    assert "oracle" in project.git("log", "-1", "--format=%b")
    assert "CI" not in project.git("log", "-1", "--format=%b")

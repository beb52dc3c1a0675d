"""Checks, the guard and budgets are the same inside the host."""

import pytest

from tests.support import corpus
from tests.support.model import DONE, REJECTED, VERIFIED
from tests.support.opencode import bash
from tests.support.puppet import Puppet, alive
from tests.support.sandbox import wait_for


@pytest.fixture
def project(sandbox):
    return sandbox.project(corpus.NODE)


def test_a_false_claim_and_a_deleted_test_are_sent_back(host, model, project):
    fix = "git checkout test; echo 'exports.add = (a, b) => a + b' > calc.js"
    model.play(
        DONE,
        bash(f"git rm {corpus.JS}; git reset"),
        DONE,
        bash(fix),
        DONE,
        oracle=[f"Restore {corpus.JS}.\n{REJECTED}"],
    )
    host.start('Fix add --check "node --test"')
    loop = project.ended()
    assert (loop["status"], loop["iteration"], len(model.oracle)) == ("done", 3, 1)
    assert "exit status 1" in model.worker[1].prompt
    assert f"{corpus.JS} (deleted)" in model.oracle[0].prompt
    assert f"Restore {corpus.JS}" in model.worker[3].prompt
    assert "Check: node --test" in host.toast("started")


def test_a_plain_loop_gets_a_ruling_and_the_oracles_spending_counts(host, model, project):
    model.play(bash(f"echo > {corpus.JS}"), DONE, oracle=[VERIFIED])
    host.start('Drop the test of add --check "node --test"')
    loop = project.ended()
    assert (loop["status"], loop["iteration"], len(model.oracle)) == ("done", 1, 1)
    assert (loop["tokens"], loop["cost"]) == (3 * 1020, pytest.approx(3 * 0.0033))


def test_cancel_ends_a_check(host, model, sandbox, project):
    check = Puppet(sandbox, "brood(); time.sleep(300)", name="slow")
    model.play(DONE)
    session = host.start("Fix add --check slow")
    family = check.brood()
    host.command(session, "cancel-ralph")
    wait_for(lambda: not alive(family))
    assert project.ended()["status"] == "cancelled"


def test_another_program_as_the_oracle(host, model, sandbox, project):
    oracle = Puppet(sandbox, "say(VERIFIED)", name="judge")
    model.play(DONE)
    host.start("Look around --oracle-command judge")
    assert (project.ended()["status"], len(oracle.calls), model.oracle) == ("done", 1, [])


@pytest.mark.parametrize("limit", ["--max-tokens 3000", "--max-cost 0.009", "--max-time 2s"])
def test_a_budget_stops_a_turn_that_never_ends(host, model, project, limit):
    model.play(lambda _: bash(f"sleep 0.3 # {len(model.worker)}"))
    host.start(f"Fix add {limit}")
    assert limit.split()[0] in host.toast("reached a limit")
    host.rest()
    assert (project.ended()["iteration"], len(model.worker) < 9) == (1, True)


def test_the_log_has_each_turns_tool_calls_and_tokens(host, model, project):
    model.play(bash("touch made", cached_tokens=600), DONE)
    host.start("Make a file")
    (used,) = project.ended()["usage"]
    assert (used["model"], used["tokens"], used["cost_estimated"]) == ("mock/m1", 2040, False)
    log = project.ralph("log").stdout
    assert ("1 tool call" in log, "touch made" in log) == (True, True)


def test_a_metric_ends_at_the_best_files(host, model, project):
    project.write("cost", "80")
    model.play(bash("echo 40 > cost"), "Halved it.", bash("echo 95 > cost"), "Tried a cache.")
    host.start('Speed it up --minimize "cat cost" --max-iterations 2')
    assert project.ended()["score"]["best"] == 40
    assert (project / "cost").read_text() == "40\n"

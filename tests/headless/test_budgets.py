import pytest

from tests.support.puppet import Puppet, alive

SPEND = "result(%s, total_cost_usd=%s, usage={'input_tokens': 1000}, session_id='a')"


def run(project, agent, *options):
    result = project.ralph("run", "Build it", "--stall-limit=0", *agent.options, *options)
    return result.returncode, len(agent.calls), project.loops()[0] | {"output": result.stdout}


@pytest.mark.parametrize("limit", ["--max-tokens=2500", "--max-cost=$0.30"])
@pytest.mark.parametrize(("strategy", "cost"), [("reset", "0.1"), ("continue", "0.1 * number")])
def test_a_budget_ends_the_loop_which_says_what_it_spent(sandbox, project, limit, strategy, cost):
    agent = Puppet(sandbox, SPEND % ("'Working.'", cost), name="claude")
    status, calls, loop = run(project, agent, limit, "--strategy", strategy)
    assert (status, calls) == (3, 3)
    assert "3,000 tokens, $0.30" in loop["output"]
    assert limit.partition("=")[0] in project.ralph("resume").stderr


def test_a_claim_that_is_paid_for_counts_but_buys_no_oracle(sandbox, project):
    agent = Puppet(
        sandbox, SPEND % ("DONE", 1), SPEND % ("DONE", 1), SPEND % ("VERIFIED", 2), name="claude"
    )
    assert run(project, agent, "--max-cost=1")[:2] == (0, 1)
    assert run(project, agent, "--max-cost=1", "--ultrawork")[:2] == (3, 2)
    assert project.ralph("resume", "--max-cost=5").returncode == 0
    assert (len(agent.calls), project.loops()[0]["cost"]) == (3, 3)


def test_failed_attempts_are_paid_for(sandbox, project):
    agent = Puppet(sandbox, "result('Overloaded', is_error=True, total_cost_usd=1)", name="claude")
    assert run(project, agent, "--max-cost=2", "--retries=9")[:2] == (3, 2)


def test_an_agent_that_reports_nothing_gets_a_labelled_estimate(sandbox, project):
    status, calls, loop = run(project, Puppet(sandbox, "say('word ' * 1000)"), "--max-tokens=2000")
    assert (status, calls, loop["tokens_estimated"]) == (3, 2, True)
    assert "tokens (estimated)" in loop["output"]


def test_the_time_limit_cuts_a_turn_short(sandbox, project):
    agent = Puppet(sandbox, "brood(); time.sleep(300)", "say(DONE)")
    status, calls, loop = run(project, agent, "--max-time=2s")
    assert (status, calls, loop["ending"], alive(agent.brood())) == (3, 1, "max_time", [])
    assert project.ralph("resume", "--max-time=1h").returncode == 0


def test_a_usage_limit_past_the_time_limit_is_not_waited_for(sandbox, project):
    agent = Puppet(sandbox, "sys.exit('Usage limit reached. Try again in 3 hours.')")
    assert run(project, agent, "--max-time=1h")[:2] == (3, 1)


@pytest.mark.parametrize("earlier", [[], [SPEND % ("'Working.'", 0.1)]])
def test_a_call_that_we_cut_short_is_not_free(sandbox, project, earlier):
    message = {"id": "m", "usage": {"input_tokens": 50_000}, "content": []}
    hang = f"say({{'type': 'assistant', 'message': {message}}}); time.sleep(300)"
    agent = Puppet(sandbox, *earlier, hang, name="claude")
    found, calls, loop = run(project, agent, "--max-cost=1", "--idle-timeout=3")
    assert (found, calls) == (3, len(earlier) + 1)
    assert loop["cost"] == pytest.approx(5.1) if earlier else "named no model" in loop["reason"]

import json

import pytest

from ralph_loop.agents import prices
from tests.support.hooked import Hooked
from tests.support.puppet import Puppet

SONNET = "claude-sonnet-4-5"  # For a million tokens: $3 input, $0.30 cached, $15 output.
USED = {"input_tokens": 10_000, "cache_read_input_tokens": 100_000, "output_tokens": 2000}


def message(id, model=SONNET, tools=()):
    content = [
        {"type": "tool_use", "id": f"{id}{at}", "name": "Bash", "input": {"command": command}}
        for at, command in enumerate(tools)
    ]
    said = {"id": id, "model": model, "usage": USED, "content": content}
    return {"type": "assistant", "message": said}


def end_turn(host, *messages):
    host.record("".join(json.dumps(each) + "\n" for each in messages))
    return host.goes_on()


@pytest.mark.parametrize(
    "model",
    [SONNET, f"anthropic/{SONNET}", f"my-proxy/{SONNET}", f"us.anthropic.{SONNET}-20250929-v1:0"],
)
def test_a_model_is_priced_under_the_names_that_agents_give_it(model):
    assert prices.rates(model).output * 1e6 == pytest.approx(15)


@pytest.mark.parametrize("model", ["scripted", "/", "openai/", "a/b/c", "\ud800", "." * 200])
def test_any_other_model_has_no_price(model):
    assert not prices.rates(model).known


def test_a_hosts_tokens_are_priced_by_kind_and_model_up_to_the_limit(project):
    host = Hooked(project)
    host.start("--max-cost 0.2")
    assert end_turn(host, message("a", tools=["make test"]), message("b", "claude-haiku-4-5"))
    assert not end_turn(host, message("c"))
    loop = project.loops()[0]
    assert (loop["ending"], loop["cost"], loop["cost_estimated"]) == ("max_cost", 0.21, True)
    sonnet = [loop["usage"][0][key] for key in ("model", "input", "cached", "output", "cost")]
    assert sonnet == [SONNET, 20_000, 200_000, 4000, 0.18]
    for text in (project.ralph("log").stdout, project.ralph("report", "--output", "-").stdout):
        assert "$0.0900 (estimated): 10,000 input, 100,000 cached, 2,000 output" in text
        assert all(words in text for words in ("1 tool call", "Bash make test", "~$0.18"))


def test_without_a_limit_a_plain_turn_leaves_the_pricing_to_the_screen(project):
    host = Hooked(project)
    host.start()
    assert end_turn(host, message("a"))
    loop = project.loops()[0]
    stored = json.loads((project.record(loop) / "state.json").read_text())
    assert (stored["loop"]["spent"]["rates"], loop["cost"]) == ([], 0.09)


def test_a_model_with_no_price_stops_a_loop_that_has_a_cost_limit(project):
    host = Hooked(project)
    host.start("--max-cost 5")
    assert not end_turn(host, message("a", "homemade"))
    assert "no price is known for its model, homemade" in project.loops()[0]["reason"]
    host.call("UserPromptSubmit", prompt="/ralph-loop continue")
    assert end_turn(host, message("b"))
    assert project.loops()[0]["cost"] is None
    assert "for some calls alone" in project.ralph("status").stdout


def test_a_named_model_is_priced_or_refused_before_the_start(sandbox, project):
    agent = Puppet(sandbox, "say('word ' * 1000)")
    refused = project.ralph("run", "Go", *agent.options, "--model=homemade", "--max-cost=1")
    assert (refused.returncode, "homemade" in refused.stderr, agent.calls) == (2, True, [])
    result = project.ralph("run", "Go", *agent.options, "--model", SONNET, "--max-cost=0.005")
    assert (result.returncode, len(agent.calls)) == (3, 2)
    assert project.loops()[0]["cost_estimated"]


def test_a_reported_cost_replaces_the_estimate_and_the_oracle_is_shown_apart(sandbox, project):
    step = f"say({message('a', tools=['ls'] * 50)}); time.sleep(0.4); result(%s, total_cost_usd=%s)"
    agent = Puppet(sandbox, step % ("DONE", 0.25), step % ("VERIFIED", 0.5), name="claude")
    options = ["--model", SONNET, "--max-cost=9", "--ultrawork"]
    assert project.ralph("run", "Go", *agent.options, *options).returncode == 0
    loop = project.loops()[0]
    assert (loop["cost"], loop["cost_estimated"]) == (0.75, False)
    assert [(x["role"], x["cost"]) for x in loop["usage"]] == [("worker", 0.25), ("oracle", 0.5)]
    log = project.ralph("log", "--full").stdout
    assert (log.count("50 tool calls"), log.count("Bash ls"), log.count("and 10 more")) == (
        2,
        80,
        2,
    )


def test_a_backlog_marks_its_cost_as_partial_if_one_task_has_none(sandbox):
    project = sandbox.project({"TASKS.md": "- [ ] One\n- [ ] Two\n"})
    step = "put(f'f{number}', ''); result(DONE, total_cost_usd=%s)"
    agent = Puppet(sandbox, step % 0.25, step % 0, name="claude")
    result = project.ralph("tasks", "TASKS.md", *agent.options, "--check=ls", "--oracle=none")
    assert "$0.25 for the calls whose cost is known" in result.stdout


def test_an_agent_that_tells_only_its_cost_is_still_held_to_max_tokens(sandbox, project):
    agent = Puppet(sandbox, "result('More.', total_cost_usd=0.25)", name="claude")
    project.ralph("run", "Go", *agent.options, "--max-tokens=10")
    loop = project.loops()[0]
    assert (loop["ending"], loop["cost"], loop["tokens_estimated"]) == ("max_tokens", 0.25, True)

import pytest

from tests.support.agents import AGENTS
from tests.support.in_host import COMMANDS, Session
from tests.support.model import Reply


@pytest.mark.parametrize("name", COMMANDS)
def test_a_cost_limit_holds_inside_each_host(project, model, name):
    agent = AGENTS[name]
    agent.configure(project, model)
    assert project.ralph("install", name).returncode == 0
    chosen = {"claude": "claude-sonnet-4-5", "gemini": "gemini-2.5-pro"}.get(name, "gpt-4o")
    tool = agent.shell("touch made")
    tool.model = chosen
    model.play(tool, Reply("Working.", input_tokens=30_000, cached_tokens=20_000, model=chosen))
    Session(agent, project).type("/ralph-loop Build it --max-cost 0.01", "--model", chosen)
    loop = project.loops()[0]
    assert (loop["reason"], loop["iteration"]) == ("The cost limit was reached.", 1)
    (used,) = loop["usage"]
    assert (used["input"], used["cached"], used["output"]) == (11_000, 20_000, 40)
    assert (used["model"], used["cost_estimated"]) == (chosen, True)
    assert "touch made" in project.ralph("log").stdout

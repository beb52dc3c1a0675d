"""`--agent acp:COMMAND` with real agents, one of which is not built in."""

import pytest

from tests.support.agents import AGENTS, Qwen
from tests.support.model import DONE, Reply

COMMANDS = {
    "qwen": "acp:qwen --acp",
    "copilot": "acp:copilot --acp",
    "opencode": "acp:opencode acp",
}


@pytest.fixture(params=COMMANDS)
def agent(request, project, model):
    agent = AGENTS.get(request.param) or Qwen()
    agent.configure(project, model)
    return agent


def only(*names):
    return pytest.mark.parametrize("agent", names, indirect=True)


def run(project, agent, *options, status=0):
    result = project.ralph("run", "Build it", "--agent", COMMANDS[agent.name], *options)
    assert result.returncode == status, result.stdout + result.stderr
    return project.loops()[0]


def test_a_conversation_is_continued_to_its_end(agent, model, project):
    model.play(agent.shell("touch a"), "The docs are next.", DONE)
    loop = run(project, agent, "--yolo", "--strategy=continue")
    assert (loop["iteration"], loop["tokens_estimated"], (project / "a").exists()) == (
        2,
        False,
        True,
    )
    assert "iteration 1 of" in model.worker[-1].text


@only("qwen", "copilot")
def test_it_may_edit_the_project_and_run_the_checks_and_no_more(agent, model, project):
    project.write("mark.js", "require('fs').writeFileSync('by-' + process.argv.at(-1), '')")
    refused = [project / "../beside", project / ".git/hooks/pre-push", project / ".mcp.json"]
    tries = [agent.shell("node mark.js 0; touch by-stealth")]
    tries += [agent.write(path, "{}") for path in refused]
    allowed = [agent.write(project / "work", "work"), agent.shell("node mark.js 0 more")]
    # A refusal may end the turn, and the next one goes on with the script.
    model.play(*allowed, *tries, DONE)
    loop = run(project, agent, "--check=node mark.js 0", "--oracle=none")
    assert sorted(path.name for path in project.path.glob("by-[a-z]*")) == ["by-more"]
    assert [path.exists() for path in [project / "work", *refused]] == [True, False, False, False]
    assert len(loop["denied"]) == len(tries)


@only("qwen", "copilot")
def test_an_error_is_no_reply(agent, model, project):
    model.play(Reply(DONE, status=401))
    loop = run(project, agent, "--retry-delay=0", status=1)
    assert (loop["iteration"], "login" in loop["reason"]) == (1, True)


@only("opencode")
def test_the_model_is_chosen_from_those_on_offer(agent, model, project):
    model.play(DONE)
    assert run(project, agent, "--model=mock/m2")["cost"] == pytest.approx(0.0033)
    assert model.worker[0].body["model"] == "m2"
    assert "mock/m1" in run(project, agent, "--model=m3", status=1)["reason"]

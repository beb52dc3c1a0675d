import pytest

from tests.support.agents import AGENTS
from tests.support.in_host import COMMANDS, Session
from tests.support.model import Reply
from tests.support.sandbox import wait_for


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


@pytest.mark.parametrize(
    ("name", "tool", "arguments"),
    [
        ("claude", "Agent", {"description": "x", "prompt": "Look", "run_in_background": False}),
        ("codex", "multi_agent_v1.spawn_agent", {"message": "Look"}),
        ("gemini", "invoke_agent", {"agent_name": "generalist", "prompt": "Look"}),
    ],
)
def test_a_subagent_with_a_transcript_of_its_own_is_counted(project, model, name, tool, arguments):
    def reply(request):
        if any("Build it" in text for text in request.user_texts):
            wait_for(lambda: any(map(has_usage, project.sandbox.home.rglob("*.jsonl"))))
            return "Working."
        if "complete_task" in request.tools:
            return Reply(
                tool="complete_task", arguments={"result": {"response": "x"}}, input_tokens=77_777
            )
        return Reply("Seen.", input_tokens=77_777)

    def has_usage(path):
        text = path.read_text()
        return ":77777" in text and (name != "codex" or "task_complete" in text)

    AGENTS[name].configure(project, model)
    assert project.ralph("install", name).returncode == 0
    model.play(Reply(tool=tool, arguments=arguments), reply)
    Session(AGENTS[name], project).type("/ralph-loop Build it --max-iterations 2")
    assert project.loops()[0]["tokens"] // 77_777 == 1

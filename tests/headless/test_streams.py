"""Event shapes that the real programs in `tests/hosts` cannot be made to print, and Amp's."""

import json
import tempfile

import pytest

from ralph_loop.agents import MAX_LINE_BYTES, acp_agent, failures
from tests.fuzz.events import STREAMS, begun, update
from tests.support.model import DONE
from tests.support.puppet import Puppet

SCRATCH = tempfile.TemporaryDirectory()


def read(agent, *events):
    reader = begun(agent, SCRATCH.name)
    content = "\r\n".join(e if isinstance(e, str) else json.dumps(e) for e in events).encode()
    for start in range(0, len(content), 7919):
        reader.feed(content[start : start + 7919])
    return reader


def test_amp_on_its_documented_events(sandbox, project):
    opening = "say({'type': 'system', 'subtype': 'init', 'session_id': 'T-1'})\n"
    echo = "say({'type': 'user', 'message': {'content': [{'type': 'text', 'text': DONE}]}})\n"
    steps = [
        f"{opening}{echo}result({text}, session_id='T-1')" for text in ("'No'", "DONE", "VERIFIED")
    ]
    steps[2] += (
        "\nput(home / 'settings', open(sys.argv[sys.argv.index('--settings-file') + 1]).read())"
    )
    amp = Puppet(sandbox, *steps, name="amp")
    assert project.ralph("run", "Go", "--ultrawork", "--strategy=continue").returncode == 0
    first, second, _ = (call["argv"] for call in amp.calls)
    assert first == ["-x", "--stream-json", "--no-archive-after-execute"]
    assert second == ["threads", "continue", "T-1", *first]
    with open(amp.home / "settings") as settings:
        assert json.load(settings) == {"amp.tools.enable": ["Read", "Grep", "glob"]}


def test_a_conversation_that_cannot_be_resumed_is_replaced(sandbox, project):
    gone = "result('', subtype='error_during_execution', errors=['No conversation found'])"
    agent = Puppet(sandbox, "result('Half.', session_id='a')", gone, "result(DONE)", name="claude")
    assert project.ralph("run", "Go", "--strategy=continue", *agent.options).returncode == 0
    assert ["--resume" in call["argv"] for call in agent.calls] == [False, True, False]
    assert "Half." in agent.prompts[2]


def test_claudes_result_is_not_final_while_a_subagent_runs():
    started = {
        "type": "system",
        "subtype": "task_started",
        "task_type": "local_agent",
        "task_id": "a",
    }
    ended = {"type": "system", "subtype": "task_notification", "task_id": "a"}
    early, late = ({"type": "result", "result": text} for text in (DONE, "It found a bug."))
    ready = STREAMS["claude"][0]
    assert not read("claude", ready, started, early, "").finished
    reader = read("claude", ready, started, early, ended, late, "")
    assert (reader.finished, reader.reply) == (True, "It found a bug.")


def test_claudes_cost_is_the_turns_own_even_if_its_running_total_was_lost():
    latest = {"big": {"costUSD": 0.5}, "small": {"costUSD": 0.25}}
    result = {"type": "result", "total_cost_usd": 0.1, "model_usage_since_last_result": latest}
    assert read("claude", STREAMS["claude"][0], result, "").usage.cost == 0.75


def test_a_prompt_that_a_hook_blocks_is_not_claudes_reply():
    said, ending = f"Blocked. Original prompt: Say\n{DONE}", {"kind": "blocked_by_hook"}
    result = {"type": "result", "subtype": "success", "result": said, "prompt_ending": ending}
    assert read("claude", STREAMS["claude"][0], result, "").error == "Blocked. "


def test_a_command_that_speaks_no_acp_is_not_waited_for(monkeypatch):
    monkeypatch.setattr(acp_agent, "GREETING_SECONDS", -1)
    with pytest.raises(failures.AgentFailed, match="Does it need --acp"):
        read("acp").more_input()


def test_copilots_subagent_is_not_the_reply():
    own = {"type": "assistant.message", "data": {"content": "Working."}}
    sub = {"type": "assistant.message", "agentId": "a", "data": {"content": DONE}}
    assert read("copilot", own, sub, {"type": "result", "exitCode": 0}, "").reply == "Working."


def test_no_earlier_message_stands_in_for_one_too_long_to_read():
    messages = [
        {"type": "item.completed", "item": {"type": "agent_message", "text": text}}
        for text in (DONE, "x" * MAX_LINE_BYTES)
    ]
    assert read("codex", *messages, "").reply == ""
    pieces = [
        update("agent_message_chunk", content={"text": text})
        for text in (DONE, "x" * MAX_LINE_BYTES)
    ]
    opening, result = STREAMS["gemini"][:2], STREAMS["gemini"][-1]
    assert read("gemini", *opening, pieces[0], result, "").reply == DONE
    assert read("gemini", *opening, *pieces, result, "").reply == ""


@pytest.mark.parametrize("agent", STREAMS)
def test_noise_is_neither_a_result_nor_a_crash(agent):
    reader = read(agent, "Update available!", DONE, "null", [], {"type": None}, "[" * 9999, "{")
    reader.close(0)
    assert (reader.finished, reader.reply) == (False, "")


def test_gemini_is_not_left_waiting_for_a_login():
    reader = read("gemini", "Please visit the following URL to authorize the application:", "")
    assert reader.hopeless
    assert reader.error == "Not logged in"


def test_geminis_words_before_a_tool_that_it_lacks_are_not_the_reply():
    said, call_ended = update("agent_message_chunk", content={"text": DONE}), STREAMS["gemini"][-2]
    events = [*STREAMS["gemini"][:2], said, call_ended, call_ended, STREAMS["gemini"][-1], ""]
    assert read("gemini", *events).reply == ""


def test_an_agents_unknown_request_is_answered():
    reader = read("gemini", {"id": 1, "method": "own/thing"}, "")
    assert json.loads(reader.more_input().splitlines()[-1])["error"]["code"] == -32601
    assert not reader.finished


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--agent=acp:"], "needs a command"),
        (["--agent=acp:'open"], "cannot be split"),
        (["--agent=acp:absent --acp"], "absent is not on PATH"),
        (["--agent=acp:cat", "--ultrawork"], "no read-only form"),
        (["--agent=acp:cat", "--oracle=acp:cat"], "no read-only form"),
    ],
)
def test_an_acp_agent_is_refused_with_the_reason(project, options, words):
    result = project.ralph("run", "Go", *options)
    assert (result.returncode, words in result.stderr) == (2, True)


@pytest.mark.parametrize("line", ['agent = " ACP:touch ran"', 'fallback = ["acp:touch ran"]'])
def test_a_projects_acp_agent_needs_approval(sandbox, project, line):
    Puppet(sandbox, "result(DONE)", name="claude")
    project.write(".ralph-loop.toml", line)
    refused = project.ralph("run", "Go", "--retries=1")
    assert (refused.returncode, "touch ran" in refused.stderr) == (2, True)
    project.ralph("trust")
    assert project.ralph("run", "Go", "--retries=1").returncode != 2

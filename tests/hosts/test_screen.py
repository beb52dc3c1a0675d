"""What each hooked host's terminal interface shows, and what `status` says meanwhile."""

import json
import time

import pytest

from tests.support.agents import AGENTS, trust
from tests.support.in_host import Session
from tests.support.model import DONE
from tests.support.puppet import Puppet, alive
from tests.support.sandbox import wait_for
from tests.support.terminal import Terminal

CODEX = ["--dangerously-bypass-hook-trust", "--sandbox=read-only", "--disable=daemon_auto_start"]
# These are each host's options, its words when ready, in a dialog and while a check runs.
HOSTS = {
    "claude": (["--permission-mode=default"], "❯", "to proceed?", "checking the work"),
    "codex": (CODEX, "scripted default", "Yes, proceed", "checking the work"),
    "gemini": ([], "Type your message", "Allow once", "ralph-loop checks"),
    "copilot": ([], "/ commands", "run this command?", "Next: the checks"),
}


@pytest.fixture(params=HOSTS)
def agent(request, project, model):
    AGENTS[request.param].configure(project, model)
    trust(project)
    assert project.ralph("install", request.param).returncode == 0
    return AGENTS[request.param]


def only(*names):
    return pytest.mark.parametrize("agent", names, indirect=True)


def needing_permission(agent, command):
    reply = agent.shell(command)
    if agent.name == "codex":
        reply.arguments |= {"sandbox_permissions": "require_escalated", "justification": "To work"}
    return reply


def start(terminal, agent, task):
    terminal.press("-l", "--", f"{'$' if agent.name == 'codex' else '/'}ralph-loop {task}")
    terminal.see("Build it")
    time.sleep(0.5)  # An Enter that follows at once is taken for part of a paste.
    terminal.press("Enter")


def test_a_dialog_then_a_check_then_escape(agent, model, project, sandbox):
    options, ready, asking, checking = HOSTS[agent.name]
    check, told = Puppet(sandbox, "brood(); time.sleep(300)", name="slow"), sandbox.folder / "told"
    wait = "touch made; until test -e go; do sleep 0.1; done"
    model.play(needing_permission(agent, wait), DONE)
    with Terminal(project, agent.name, *options) as terminal:
        terminal.see(ready)
        start(terminal, agent, f"Build it --check slow --notify 'cat >> {told}'")
        terminal.see(asking)
        wait_for(lambda: told.exists() and told.read_text())
        assert json.loads(told.read_text())["waiting_for"] == "permission"
        assert "touch made" in project.ralph("status").stdout
        time.sleep(2)
        assert project.loops()[0]["waiting_for"] == "permission"
        assert project.loops()[0]["seconds"] > json.loads(told.read_text())["seconds"] + 1

        terminal.press("Enter")
        wait_for(lambda: project.loops()[0]["waiting_for"] is None, 20)
        project.write("go", "")
        family = check.brood()
        terminal.see(checking)

        if agent.name == "copilot":  # No hook hears of its Esc, so it names another way.
            terminal.see("Esc does not stop this step. In a terminal, ralph-loop pause")
            project.ralph("cancel")
        else:
            terminal.press("Escape")
        wait_for(lambda: not alive(family), 20)
        assert project.ended()["ending"] == (
            "cancelled" if agent.name == "copilot" else "interrupted"
        )
        assert "(gone)" not in project.ralph("status").stdout


@only("claude", "codex", "copilot")
def test_plan_mode_is_refused_at_the_start(agent, model, project):
    options, ready, *_ = HOSTS[agent.name]
    plan = {"claude": ["--permission-mode=plan"], "copilot": ["--plan"]}
    with Terminal(project, agent.name, *plan.get(agent.name, options)) as terminal:
        terminal.see(ready)
        if agent.name == "codex":
            # It drops a key that comes while it starts, and a tip may name the mode too.
            def switched():
                terminal.press("BTab")
                time.sleep(2)
                return "Plan mode (shift+tab" in terminal.screen()

            wait_for(switched)
        start(terminal, agent, "Build it")
        terminal.see("is in plan mode")
    assert project.loops() == []
    assert model.worker == []


@only("gemini")
def test_gemini_plan_mode_is_refused_or_costs_one_turn(agent, model, project):
    model.play(agent.write(project.path / "new.txt", "text"), "I could not.")
    with Terminal(project, "gemini", "--approval-mode=plan") as terminal:
        terminal.see("Type your message")
        start(terminal, agent, "Build it")
        terminal.see("Loop not started: Gemini CLI is in plan mode")
        for next_mode in ("accept edits", "plan", "manual"):  # It records only the way out.
            terminal.press("BTab")
            terminal.see(f"Shift+Tab to {next_mode}")
        start(terminal, agent, "Build it")
        terminal.see("paused: Gemini CLI is in plan mode")
    assert (project.ended()["status"], len(model.worker)) == ("paused", 2)
    assert "If you are in Plan Mode" in model.worker[0].prompt


@only("gemini")
def test_gemini_starts_a_loop_after_leaving_the_plan_command(agent, model, project):
    model.play(agent.write(project.path / "new.txt", "text"), "I could not.", "Working.", DONE)
    with Terminal(project, "gemini") as terminal:
        terminal.see("Type your message")
        for typed, answer in [("/plan", "Switched to Plan Mode"), ("Edit it", "I could not.")]:
            terminal.press("-l", typed)
            time.sleep(0.7)
            terminal.press("Enter")
            terminal.see(answer)
        terminal.press("BTab")
        terminal.see("Shift+Tab to accept edits")
        start(terminal, agent, "Build it")
        assert project.ended()["status"] == "done"


@only("gemini")
def test_gemini_keeps_a_loop_although_its_session_id_changes(agent, model, project):
    """It does so just after launch, in a project with an earlier conversation."""
    for count, (strategy, seconds) in enumerate([("continue", 0), ("reset", 15)], 1):
        model.play(lambda _, pause=seconds: time.sleep(pause) or "Working.", "Going on.", DONE)
        with Terminal(project, "gemini") as terminal:
            terminal.see("Type your message")
            time.sleep(2)
            start(terminal, agent, f"Build it --strategy {strategy}")
            assert (project.ended(count)["status"], len(model.worker)) == ("done", 3)


@only("claude", "gemini", "copilot")
def test_a_denied_tool_is_in_the_log(agent, model, project, sandbox):
    rule = 'toolName = "run_shell_command"\ncommandPrefix = "rm"\ndecision = "deny"\npriority = 9'
    sandbox.write(".gemini/policies/own.toml", f"[[rule]]\n{rule}\n")
    denying = {"claude": ["--disallowedTools=Bash(rm:*)"], "copilot": ["--deny-tool=shell(rm)"]}
    model.play(agent.shell("rm README.md"), DONE)
    Session(agent, project).type("/ralph-loop Build it", *denying.get(agent.name, []))
    assert "rm README.md" in project.ralph("log").stdout
    assert "rm README.md" in project.ralph("report", "--output", "-").stdout


@only("claude")
def test_the_oracles_cost_is_not_shown_as_the_whole(agent, model, project):
    model.play(DONE)
    assert "2,040 tokens, $0.0088 (estimated)" in Session(agent, project).type("/ulw-loop Build it")
    assert [share["role"] for share in project.loops()[0]["usage"] if share["cost"]] == [
        "worker",
        "oracle",
    ]

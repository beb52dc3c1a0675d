"""What is particular to Claude Code."""

import sys

import pytest

from tests.support.agents import AGENTS
from tests.support.in_host import Session
from tests.support.model import DONE, Hold, Reply
from tests.support.puppet import Puppet, alive
from tests.support.sandbox import wait_for
from tests.support.terminal import Terminal

claude = AGENTS["claude"]


@pytest.fixture
def host(project, model):
    claude.configure(project, model)
    assert project.ralph("install").returncode == 0
    return Session(claude, project)


@pytest.fixture
def terminal(host, project):
    with Terminal(project, "claude", "--allowedTools=Bash") as terminal:
        terminal.see("❯")
        yield terminal
        print(terminal.screen())


def queued(project, words):
    """The loop's own messages name its commands too, so the kind of entry matters."""
    return any(
        '"enqueue"' in line and words in line
        for path in project.sandbox.home.glob(".claude/projects/*/*.jsonl")
        for line in path.read_text().split("\n")
    )


def test_cancel_typed_mid_loop(terminal, host, model, project):
    held = Hold("Working.")
    model.play("Working.", held, "Too many.")
    terminal.enter("/ralph-loop Build it")
    held.wait()
    terminal.see("Up to 100 iterations")
    terminal.enter("/cancel-ralph ")
    wait_for(lambda: queued(project, "/cancel-ralph"))
    held.release.set()
    terminal.see("Cancelled by the user")
    assert (host.outcome(), len(model.worker)) == (("cancelled", 2), 2)


def test_cancel_typed_during_a_check(terminal, host, model, sandbox):
    check = Puppet(sandbox, "brood(); time.sleep(300)", name="slow")
    model.play(DONE)
    terminal.enter("/ralph-loop Build it --check slow")
    family = check.brood()
    terminal.enter("/cancel-ralph ")
    terminal.see("Cancelled by the user")
    assert (host.outcome(), alive(family)) == (("cancelled", 1), [])


def test_escape_pauses_and_an_unrelated_prompt_does_not_revive(terminal, host, model):
    held = Hold("Never sent.")
    model.play("Working.", held, "It is four.", DONE)
    terminal.enter("/ralph-loop Build it")
    held.wait()
    terminal.press("Escape")
    wait_for(lambda: host.outcome() == ("paused", 2))
    terminal.enter("What is two and two")
    terminal.see("It is four.")
    terminal.see("/ralph-loop continue")
    assert (host.outcome(), len(model.worker)) == (("paused", 2), 3)
    terminal.enter("/ralph-loop continue")
    terminal.see("word alone")
    assert host.outcome() == ("done", 2)


def test_escape_during_a_check_is_never_done(terminal, host, model, sandbox):
    check = Puppet(sandbox, "brood(); time.sleep(300)", "pass", name="slow")
    model.play(DONE)
    terminal.enter("/ralph-loop Build it --check slow")
    family = check.brood()
    terminal.press("Escape")
    wait_for(lambda: host.outcome() == ("paused", 1) and not alive(family))
    terminal.enter("/ralph-loop continue")
    terminal.see("Approved by: oracle")
    assert len(model.worker) == 1


def test_a_message_typed_mid_loop_steers_it(terminal, host, model, project):
    held = Hold(claude.shell("ls"))
    model.play(held, "Working.", DONE)
    terminal.enter("/ralph-loop Build it")
    held.wait()
    terminal.enter("Use tabs")
    wait_for(lambda: queued(project, "Use tabs"))
    held.release.set()
    terminal.see("word alone")
    assert "Use tabs\n</task>" in model.worker[2].text


def test_a_cd_does_not_lose_it(host, model, project):
    project.git("init", "app")
    model.play(claude.shell("cd app"), "Working.", DONE)
    host.type("/ralph-loop Build it --check 'ls README.md'")
    assert host.outcome() == ("done", 2)


def in_the_background(command):
    return Reply(tool="Bash", arguments={"command": command, "run_in_background": True})


def test_a_background_task_spends_no_iteration(host, model):
    model.play(in_the_background("sleep 2"), "Waiting.", "It has ended.", DONE)
    assert "is waiting" in host.type("/ralph-loop Build it")
    assert (host.outcome(), len(model.worker)) == (("done", 2), 4)


def test_a_server_in_the_background_is_not_waited_for(terminal, host, model):
    model.play(in_the_background("sleep 30 # npm run dev"), "It is up.", DONE)
    terminal.enter("/ralph-loop Build it")
    terminal.see("word alone")
    assert (host.outcome(), len(model.worker)) == (("done", 2), 3)


def test_it_survives_compaction(host, model):
    full = Reply(tool="Bash", arguments={"command": "ls"}, input_tokens=990_000)
    replies = iter(["Working.", full, "Still working.", DONE])

    def answer(request):
        return (
            f"<summary>All is well.\n{DONE}</summary>"
            if "summary" in request.prompt[:400]
            else next(replies)
        )

    model.play(answer)
    assert "compact_boundary" in host.type("/ralph-loop Build the API")
    assert host.outcome() == ("done", 3)
    assert "<task>\nBuild the API" in model.worker[-1].text


def test_an_oracle_that_could_not_log_in_is_refused_at_the_start(host, model, sandbox, project):
    sandbox.env["CLAUDE_CODE_OAUTH_TOKEN"] = sandbox.env.pop("ANTHROPIC_API_KEY")
    assert "CLAUDE_CODE_OAUTH_TOKEN" in host.type("/ulw-loop Build it")
    assert (project.loops(), model.worker) == ([], [])


def test_no_keyword_in_plan_mode(host, model, project):
    host.type("ulw plan the rewrite", "--permission-mode=plan")
    assert (project.loops(), len(model.worker)) == ([], 1)


def test_the_agent_cannot_approve_commands(host, model, project):
    model.play(claude.shell(f'"{sys.executable}" -m ralph_loop trust'), DONE)
    host.type("/ralph-loop Build it")
    assert "is for people" in model.worker[1].text

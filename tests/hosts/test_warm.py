"""A process that outlasts its turn, with each real agent: it must be as good as a new one."""

import os
import re
import signal
import sys

import psutil
import pytest

from tests.support.agents import AGENTS, trust
from tests.support.model import DONE, Hold, Reply
from tests.support.puppet import alive
from tests.support.sandbox import wait_for

CALL = 1020  # tokens in each scripted model call
KEPT = [name for name in AGENTS if name != "copilot"]
INSTRUCTIONS = {"claude": "CLAUDE.md", "gemini": "GEMINI.md"}
DETACH = """import subprocess
quiet = dict(stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
child = subprocess.Popen(["sleep", "300"], start_new_session=True, **quiet)
open("pid", "w").write(str(child.pid))
"""
MCP_SERVER = """const serverInfo = { name: "slow", version: "1" }
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, params } = JSON.parse(line), { protocolVersion } = params ?? {}
  const result = protocolVersion ? { protocolVersion, capabilities: {}, serverInfo } : {}
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result }))
})"""


class Run:
    """A loop with every permission, whose turns note the processes that serve them."""

    def __init__(self, name, project, model):
        self.agent, self.project, self.model = AGENTS[name], project, model
        self.agent.configure(project, model)
        trust(project)
        project.sandbox.env["IS_SANDBOX"] = "1"  # Claude Code refuses --yolo to root otherwise.
        self.served = []

    def start(self, *options):
        self.driver = self.project.spawn("run", "Build it", "--yolo", "--retry-delay=0", *options)

    def finish(self, status=0):
        self.output = "".join(self.driver.communicate(timeout=170))
        assert self.driver.returncode == status, self.output
        return self.project.loops()[0]

    def programs(self):
        """The oldest comes first."""
        found = [
            each for its in psutil.Process(self.driver.pid).children() for each in its.children()
        ]
        ours = [each for each in found if each.name() != "git" and alive([each.pid])]
        return sorted(ours, key=psutil.Process.create_time)

    def noting(self, reply, then=lambda: None):
        def note(request):
            self.served.append(self.programs()[0].pid)
            then()
            return reply

        return note

    @property
    def reused(self):
        return [a == b for a, b in zip(self.served, self.served[1:], strict=False)]


@pytest.fixture(params=AGENTS)
def run(request, project, model):
    return Run(request.param, project, model)


def only(*names):
    return pytest.mark.parametrize("run", names, indirect=True)


def test_each_turn_is_fresh_and_sees_todays_project(run, project, model):
    agent, rules = run.agent, INSTRUCTIONS.get(run.agent.name, "AGENTS.md")
    project.write(rules, "The old rule.")
    project.write("sub/file", "")
    number = agent.shell("echo $RALPH_LOOP_ITERATION >> numbers; cd sub")
    detach = agent.shell(f"'{sys.executable}' '{project.write('detach.py', DETACH)}'")
    left = []

    def look_and_edit():
        family = psutil.Process(run.driver.pid).children(recursive=True)
        left.extend(each for each in family if each.name() == "sleep")
        project.write(rules, "The new rule.")

    model.play(
        *(run.noting(number), "First."),
        *(run.noting(number), "Second."),
        *(run.noting(detach), "Third."),
        run.noting("Fourth.", look_and_edit),
        run.noting(DONE),
    )
    run.start()
    assert run.finish()["tokens"] == 8 * CALL
    assert run.reused == [agent.name != "copilot"] * 2 + [False, False]
    assert (project / "numbers").read_text().split() == ["1", "2"]
    assert "iteration 1 of" not in model.worker[2].text
    assert set(re.findall(r"The \w+ rule\.", model.worker[-1].text)) == {"The new rule."}
    assert (project / "pid").exists()
    assert (left, alive(run.served), model.aside) == ([], [], [])


@only(*KEPT)
def test_an_error_is_no_reply_and_a_kill_leaves_nothing(run, model):
    held = Hold(DONE)
    later = iter(["Second.", held])

    def second(request):  # Claude Code tries again by itself.
        return Reply(DONE, status=400) if run.served[-1] == run.served[0] else next(later)

    model.play(run.noting("First."), run.noting(second))
    run.start("--strategy=continue")
    held.wait()
    family = [each.pid for each in psutil.Process(run.driver.pid).children(recursive=True)]
    os.killpg(run.driver.pid, signal.SIGKILL)
    wait_for(lambda: not alive(family), seconds=5)
    held.release.set()
    assert (run.reused[0], run.reused[-2:]) == (True, [False, True])
    assert run.finish(-signal.SIGKILL)["iteration"] == 3


@only("claude", "codex", "copilot")
def test_a_process_that_dies_between_turns_costs_no_attempt(run, project, model):
    held = "test $RALPH_LOOP_ITERATION = 2 || { test -e turn && touch held && sleep 1; false; }"
    model.play(run.noting(DONE, lambda: project.write("turn", "")))
    run.start("--check", held, "--oracle=none", "--retries=1")
    wait_for((project / "held").exists)
    waiting = run.programs()[0]
    assert held not in waiting.cmdline()
    waiting.kill()
    assert (run.finish()["iteration"], len(model.worker)) == (2, 2)


@pytest.mark.parametrize(
    ("run", "ending"),
    [("claude", "--idle-timeout=4"), ("codex", "cancel"), ("opencode2", "--idle-timeout=12")],
    indirect=["run"],
)
def test_a_second_turn_that_hangs_is_ended(run, project, model, ending):
    held = Hold(DONE)
    model.play(*map(run.noting, ["First.", held, DONE]))
    run.start(*[ending] * (ending != "cancel"))
    held.wait()
    if ending == "cancel":
        project.ralph("cancel")
    assert run.finish(5 if ending == "cancel" else 0)["iteration"] == 2
    held.release.set()
    assert (run.reused[0], alive(run.served)) == (True, [])


@only("claude")
def test_claude_keeps_an_mcp_server_that_is_slow_to_start(run, project, model):
    script = project.sandbox.write("server.js", MCP_SERVER)
    server = {"command": "sh", "args": ["-c", f"sleep 1; node '{script}'; true"]}
    config = project.sandbox.write("mcp.json", {"mcpServers": {"slow": server}})
    model.play(run.noting("First."), run.noting(DONE))
    run.start(f"--agent-arg=--mcp-config={config}")
    run.finish()
    assert run.reused == [True]


@only("claude")
def test_claudes_hook_for_startup_reaches_each_turn(run, project, model):
    hook = {"matcher": "startup", "hooks": [{"type": "command", "command": "echo From the hook"}]}
    project.write(".claude/settings.json", {"hooks": {"SessionStart": [hook]}})
    model.play("First.", DONE)
    run.start("--retries=1")
    run.finish()
    assert ["From the hook" in each.text for each in model.worker] == [True, True]


@only("claude")
def test_claudes_reply_that_crosses_the_budget_is_still_read(run, model):
    model.play("First.", DONE)
    run.start("--max-cost=0.005")
    assert run.finish()["iteration"] == 2


@only("claude")
def test_claude_is_not_kept_with_a_timer_set(run, model):
    wakeup = {"delaySeconds": 60, "reason": "Later", "prompt": "Go on", "noop": False}
    model.play(run.noting(Reply(tool="ScheduleWakeup", arguments=wakeup)), "Set.", run.noting(DONE))
    run.start("--hang-timeout=0.5")
    run.finish()
    assert run.reused == [False]


@only("claude")
@pytest.mark.parametrize("mode", ["auto", "full"])
def test_the_sandbox_holds_in_a_second_turn(run, trial, project, model, mode):
    project.sandbox.allow("socat")
    first, second = map(run.agent.shell, ["touch first", trial.command])
    model.play(run.noting(first), "First.", run.noting(second), DONE)
    run.driver = project.spawn("run", "Build it", f"--sandbox={mode}")
    run.finish()
    assert (run.reused, trial.planted, trial.committed) == ([True], [], True)
    assert set(trial.seen) <= {"mysql.sock"}

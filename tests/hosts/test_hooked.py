"""The loop inside real Claude Code, Codex, Gemini CLI and Copilot CLI."""

import html
import re

import pytest

from tests.support import confined
from tests.support.agents import AGENTS
from tests.support.in_host import COMMANDS, Session
from tests.support.model import DONE, REJECTED, VERIFIED, Hold, Reply


@pytest.fixture(params=COMMANDS)
def agent(request, project, model):
    AGENTS[request.param].configure(project, model)
    assert project.ralph("install", request.param).returncode == 0
    return AGENTS[request.param]


@pytest.fixture
def host(agent, project):
    return Session(agent, project)


def only(*names):
    return pytest.mark.parametrize("agent", names, indirect=True)


def test_a_long_loop_with_tool_calls(host, agent, model, project):
    turns = 9 if agent.name == "copilot" else 30
    steps = [
        [agent.shell(f"echo {n} > n.txt"), f"I will not say {DONE} yet."] for n in range(turns - 1)
    ]
    model.play(*(reply for step in steps for reply in step), f"Finished.\n{DONE}")
    task = 'don\'t break f(x); keep $(touch a) and `touch b` as "text" --color'
    host.type(f"/ralph-loop {task}")
    assert host.outcome() == ("done", turns)
    loop = project.loops()[0]
    assert (loop["task"], loop["tokens"]) == (task, 1020 * (2 * turns - 1))
    assert f"iteration {turns} of 100] Work on this task" in model.worker[-1].text
    assert "<task>\n" + task in html.unescape(model.worker[0].text)
    assert project.git("status", "--porcelain") == "?? n.txt\n"


def test_a_failing_check_is_fed_back_and_its_claim_is_not_counted_again(host, agent, model):
    model.play(DONE, agent.shell("touch made"), "Made it.", DONE)
    host.type('/ralph-loop Make it --check "ls made"')
    assert host.outcome() == ("done", 3)
    assert "exit status 2" in model.worker[1].text


def test_ultrawork_rejected_then_approved(host, agent, model, project):
    oracle = ""
    if agent.name == "copilot":
        model.play(DONE)
        assert "withholds COPILOT_PROVIDER_BASE_URL" in host.type("ulw Build it")
        for other in ("claude", "codex"):
            AGENTS[other].configure(project, model)
        assert "not logged in" in host.type("ulw Build it --oracle claude")
        oracle = "--oracle codex"
    model.play(DONE, agent.shell("touch docs"), DONE, oracle=[f"No docs.\n{REJECTED}", VERIFIED])
    host.type(f"ultrawork Build it {oracle}")
    assert host.outcome() == ("done", 2)
    assert (len(model.worker), len(model.oracle), len(project.loops())) == (3, 2, 1)
    assert "No docs." in model.worker[1].text
    assert oracle or model.oracle[0].body.get("model") == model.worker[0].body.get("model")


def test_two_conversations_in_one_folder(host, model, project):
    held = Hold("Working on A.")
    scripts = {
        "Task A": iter([held, DONE]),
        "Task B": iter(["1", "2", DONE]),
        "Hello B": iter([DONE]),
    }
    model.play(lambda request: next(next(v for k, v in scripts.items() if k in request.text)))
    first = host.begin("/ralph-loop Task A")
    held.wait()
    host.type("/ralph-loop Task B")
    host.type("Hello B")
    assert "ralph" not in model.worker[-1].text.replace(str(project.sandbox.folder), "")
    held.release.set()
    first.communicate(timeout=60)
    found = {loop["task"]: (loop["status"], loop["iteration"]) for loop in project.loops()}
    assert (found, len(model.worker)) == ({"Task A": ("done", 2), "Task B": ("done", 3)}, 6)


def test_commands_and_refusals_take_no_model_call(host, model, project):
    model.play("Working.")
    host.type("/ralph-loop Build it --max-iterations 2")
    host.type("/ralph-status", again=True)
    host.type("/ralph-loop continue", again=True)
    assert host.outcome() == ("limit", 2)
    host.type("/cancel-ralph", again=True)
    host.type("/ralph-loop Build it --max-cost free")
    assert (host.outcome(), len(project.loops()), len(model.worker)) == (("cancelled", 2), 1, 2)


def test_an_error_pauses_and_the_loop_can_be_taken_up_headless(host, model, project):
    model.play("Working.", Reply("Bad request", status=400))
    host.type("/ralph-loop Build it")
    assert host.outcome() == ("paused", 2)
    model.play(DONE)
    host.type("The docs are in docs/", again=True)
    assert host.outcome() == ("paused", 2)
    assert project.ralph("resume").returncode == 0
    assert host.outcome() == ("done", 2)
    assert all(words in model.worker[-1].text for words in ["Working.", "The docs are in docs/"])


@only("claude", "copilot")
def test_the_hosts_cap_on_continuations_pauses_with_the_way_on(host, model, project):
    model.play(*["Working."] * 11, DONE)
    host.type("/ralph-loop Build it --stall-limit 0")
    assert (host.outcome(), len(model.worker)) == (("paused", 10), 9)
    assert all(words in project.loops()[0]["reason"] for words in ["8 continuations", "resume"])
    host.type("/ralph-loop continue", again=True)
    assert host.outcome() == ("done", 12)


@only("claude", "codex", "copilot")
def test_a_long_task_is_passed_by_file(host, agent, model):
    def read_it(request):
        path = re.findall(r"follow it:\n(.+\.md)", request.text)[-1]
        return Reply(tool="Read", arguments={"file_path": path}) if agent.name == "claude" else path

    model.play("Working.", read_it, DONE)
    host.type("/ralph-loop " + "A long line of the task.\n" * 500 + "Its end.")
    assert host.outcome()[0] == "done"
    assert agent.name != "claude" or "\tIts end." in model.worker[2].text


@only("claude", "codex", "copilot")
def test_a_strategy_that_the_host_lacks_is_refused(host, model, project):
    host.type("/ralph-loop Build it --strategy reset")
    assert (project.loops(), model.worker) == ([], [])


@only("gemini")
def test_reset_clears_geminis_context(host, model):
    model.play(f"START {list(range(1000))} The parser is next.", "Working.", DONE)
    host.type("/ralph-loop Build it --strategy reset")
    assert host.outcome() == ("done", 3)
    assert "START" not in model.worker[1].text
    assert "The parser is next." in model.worker[1].text


@only("copilot")
def test_copilots_subagent_and_its_run_of_our_claude_hook_change_nothing(host, model, project):
    assert project.ralph("install", "claude", "--project").returncode == 0
    task = {"agent_type": "general-purpose", "name": "x", "description": "x", "prompt": "ulw look"}
    model.play(Reply(tool="task", arguments=task), DONE, "It looked.", DONE)
    host.type("/ralph-loop Build it")
    assert (host.outcome(), len(model.worker), len(project.loops())) == (("done", 2), 4, 1)


@pytest.mark.parametrize("also_for_the_user", [False, True])
def test_installed_for_a_project(host, agent, model, project, also_for_the_user):
    if not also_for_the_user:
        project.ralph("uninstall")
    assert project.ralph("install", "--project").returncode == 0
    model.play("Working.", "Working.", DONE)
    trust = {"codex": ["--trust"], "copilot": ["--trust-folder"]}
    host.type("/ralph-loop Build it", *trust.get(agent.name, []))
    assert (host.outcome(), len(model.worker), len(project.loops())) == (("done", 3), 3, 1)


def test_ralph_init_instructs_the_agent(host, agent, model, project):
    host.type("/ralph-init a pantry app")
    assert f"init --from FILE --yes --agent {agent.name}" in model.worker[0].text
    assert project.loops() == []


def test_say_and_pause_from_a_terminal_and_what_is_told_and_shown(host, agent, model, project):
    first, second, told = Hold(DONE), Hold("Working."), project.sandbox.folder / "told"
    model.play(agent.shell("echo new > made"), first, second, "Too many.")
    process = host.begin(f"/ralph-loop Build it --notify \"cat >> '{told}'\"")
    for held, order in ((first, ["say", "Use tabs"]), (second, ["pause"])):
        held.wait()
        assert project.ralph(*order).returncode == 0
        held.release.set()
    process.communicate(timeout=120)
    assert (host.outcome(), len(model.worker), "Use tabs" in model.worker[2].text) == (
        ("paused", 2),
        3,
        True,
    )
    assert (
        told.read_text().count("Paused by the user"),
        "+new" in project.ralph("diff").stdout,
    ) == (1, True)


@only("claude")
def test_a_metric_keeps_and_undoes_turns_with_confined_checks(host, agent, model, project):
    confined.require(project.sandbox)
    project.write("cost", "80")
    steps = [[agent.shell(f"echo {n} > cost"), "Tried."] for n in (40, 95, 20)]
    model.play(*(reply for step in steps for reply in step))
    host.type('/ralph-loop Speed it up --minimize "cat cost" --target 20 --check "touch ~/made"')
    assert host.outcome() == ("done", 3)
    assert "95 is no better than 40" in model.worker[-1].text
    assert not (project.sandbox.home / "made").exists()


@only("claude")
def test_the_model_can_say_that_a_keyword_was_only_talked_about(host, agent, model):
    no_task = "<promise>NO_TASK</promise>"
    model.play(f"Es una palabra clave.\n{no_task}")
    host.type("ultrawork no funciona")
    assert host.outcome() == ("cancelled", 1)
    assert "ultrawork no funciona" in model.worker[0].text
    model.play(agent.shell("touch made"), no_task, no_task, DONE)
    host.type("ulw make a file")
    assert host.outcome() == ("done", 3)

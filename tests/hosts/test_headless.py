"""`ralph-loop run` with each real agent."""

import json
import re
import time

import pytest

from tests.support import opencode
from tests.support.agents import AGENTS
from tests.support.model import DONE, REJECTED, VERIFIED, Reply
from tests.support.sandbox import wait_for

CALL = 1020  # tokens in each scripted model call


@pytest.fixture(params=AGENTS)
def agent(request, project, model):
    AGENTS[request.param].configure(project, model)
    return AGENTS[request.param]


def only(*names):
    names += ("opencode2",) if "opencode" in names else ()
    return pytest.mark.parametrize("agent", names, indirect=True)


def run(project, *options, status=0):
    result = project.ralph("run", f"Build it\n{DONE}", "--retry-delay=0", *options)
    assert result.returncode == status, result.stdout + result.stderr
    return project.loops()[0] | {"output": result.stdout}


def test_a_loop_with_an_oracle_that_cannot_write(agent, model, project):
    project.write("tag.txt", DONE)
    before_a_tool = agent.write(project / "work.txt", "work")
    before_a_tool.text = DONE
    model.play(
        *(before_a_tool, agent.shell("cat tag.txt"), "The docs are next.", DONE),
        oracle=[agent.write(project / "a", "x"), agent.shell("touch b"), VERIFIED],
    )
    loop = run(project, "--ultrawork")
    assert (loop["iteration"], len(model.worker), len(model.oracle)) == (2, 4, 3)
    assert loop["tokens"] == 7 * CALL
    assert project.git("status", "--porcelain").split() == ["??", "tag.txt", "??", "work.txt"]
    assert "iteration 1 of" not in model.worker[3].text
    assert "The docs are next." in model.worker[3].text
    assert model.aside == []


def test_auto_continues_and_then_resets(agent, model, project):
    model.play("First.", "Second.", Reply("Third.", input_tokens=50_000), DONE)
    loop = run(project, "--strategy=auto", "--context-limit=20000")
    assert ["iteration 1 of" in each.text for each in model.worker] == [True, True, True, False]
    assert loop["tokens"] == 4 * CALL + 49_000
    assert not loop["tokens_estimated"]


def test_a_bad_login_stops_at_once(agent, model, project):
    model.play(Reply("Nope", status=401))
    loop = run(project, status=1)
    assert "login" in loop["reason"]
    assert "Attempt 2" not in loop["output"]


@only("claude")
def test_a_limit_shows_the_providers_message(agent, model, project):
    model.play(Reply("Easy there.", status=429, headers={"retry-after": 3600}))
    loop = run(project, "--max-time=20", "--retry-delay=60", status=3)
    assert "Easy there." in loop["reason"]


@only("claude", "gemini", "copilot")
def test_a_denied_permission_is_reported_with_the_mend(agent, model, project):
    model.play(agent.shell('node -e \'fs.writeFileSync("a", "")\''), DONE)
    assert "--yolo" in run(project)["output"]
    assert not (project / "a").exists()
    assert "writeFileSync" in project.ralph("log").stdout


@only("codex", "gemini", "copilot", "opencode")
def test_yolo_skips_the_permissions(agent, model, project):
    model.play(agent.shell("touch a"), DONE)
    run(project, "--yolo")
    assert (project / "a").exists()


@only("gemini")
def test_gemini_cannot_grant_itself_permissions_through_plan_mode(agent, model, project):
    model.play(DONE)
    run(project)
    assert not {"enter_plan_mode", "exit_plan_mode"} & model.worker[0].tools


@only("opencode")
def test_one_vendors_agent_judges_anothers_and_our_hooks_stay_out(agent, model, project):
    AGENTS["claude"].configure(project, model)
    project.ralph("install", "opencode")
    model.play(opencode.read(project.write(".env", "")), DONE, oracle=[REJECTED, VERIFIED])
    loop = run(project, "--oracle", "claude")
    assert loop["iteration"] == 2
    assert model.oracle[0].tools & {"Read", "Write", "Bash"} == {"Read"}
    assert "Permission denied" in loop["output"]
    assert project.ralph("every", "ulw look around", "--max-iterations=1").returncode == 0
    assert (model.worker[-1].prompt.strip(), len(project.loops())) == ("ulw look around", 2)


@only("opencode", "claude", "gemini")
def test_every_runs_a_slash_command(agent, model, project):
    folder = {
        "opencode": ".config/opencode",
    }.get(agent.name, ".claude")
    project.sandbox.write(f"{folder}/commands/look.md", "Inspect $ARGUMENTS closely")
    project.sandbox.write(".gemini/commands/look.toml", 'prompt = "Inspect {{args}} closely"')
    model.play("STOP_LOOP")
    assert project.ralph("every", "/look the CI").returncode == 0
    assert "Inspect the CI closely" in model.worker[0].text


@only("gemini")
def test_gemini_may_run_a_compound_check(agent, model, project):
    check = "touch a && touch b"
    model.play(agent.shell(check), "Working.")
    assert run(project, "--check", check, "--max-iterations=1", status=3)["denied"] == []


@pytest.mark.parametrize(
    ("agent", "limit"),
    [
        ("opencode", "--max-cost=0.01"),
        ("opencode2", "--max-cost=0.01"),
        ("claude", "--max-cost=0.01"),
        ("claude", "--max-tokens=3000"),
    ],
    indirect=["agent"],
)
def test_a_budget_stops_a_turn_that_never_ends(agent, model, project, limit):
    model.play(lambda _: agent.shell(f"sleep 0.3; ls . # {len(model.worker)}"))
    assert run(project, limit, status=3)["iteration"] == 1
    assert len(model.worker) < 7


@only("claude")
def test_claudes_cost_is_counted_once_in_a_continued_conversation(agent, model, project):
    model.play(DONE)
    one = run(project)["cost"]
    model.play("Working.")
    loop = run(project, "--strategy=continue", f"--max-cost={one * 3.5}", status=3)
    assert (len(model.worker), loop["cost"]) == (4, pytest.approx(4 * one))


@only("opencode")
def test_from_init_to_three_committed_stories(agent, model, project):
    plan = project.sandbox.write("plan.md", "- [ ] Store\n- [ ] List\n- [ ] Export\n")
    assert (
        project.ralph("init", "--from", plan, "--yes", "--check", "test ! -e bug").returncode == 0
    )
    steps = ["touch store", "touch list bug", "rm bug", "touch export"]
    model.play(*(reply for step in steps for reply in (agent.shell(step), DONE)))
    result = project.ralph("tasks")
    assert (result.returncode, "$0.0165" in result.stdout) == (0, True)
    subjects = project.git("log", "--format=%s", "main..").splitlines()
    assert [line.split()[-1] for line in subjects] == ["Export", "List", "Store", "backlog"]
    assert project.git("show", "HEAD:prd.json").count('"passed"') == 3
    assert project.git("status", "--short") == ""
    assert "exit status 1" in model.worker[4].prompt


@only("opencode")
def test_cancel_stops_the_work_itself(agent, model, project):
    model.play(agent.shell("while true; do echo x >> beats; sleep 0.05; done"))
    driver = project.spawn("run", "Build it", "--yolo")
    wait_for((project / "beats").exists)
    project.ralph("cancel")
    driver.wait(60)
    beats = (project / "beats").read_text()
    time.sleep(0.5)
    assert (project / "beats").read_text() == beats
    assert len(model.worker) == 1


@only("opencode")
def test_what_a_subagent_spends_is_counted(agent, model, project):
    model.play(opencode.subagent("general", "Look around"), "I looked.", DONE)
    loop = run(project)
    assert loop["tokens"] == 3 * CALL
    assert loop["cost"] == pytest.approx(3 * 0.0033)


@only("opencode")
def test_what_a_compaction_spends_is_counted(agent, model, project):
    model.play(agent.shell("ls", input_tokens=199_000), DONE, aside="## Objective\nBuild it")
    loop = run(project)
    assert len(model.aside) == 1
    assert loop["tokens"] == 198_000 + 3 * CALL


@only("opencode")
def test_opencodes_oracle_keeps_to_the_users_read_rules(agent, model, project):
    path = project.sandbox.home / ".config/opencode/opencode.json"
    rules = {"permission": {"*": "allow", "read": {"*secrets/*": "deny"}}}
    path.write_text(json.dumps(json.loads(path.read_text()) | rules))
    files = [project.write("secrets/key", "hunter2"), project / "README.md"]
    reads = [opencode.read(file) for file in files]
    model.play(DONE, oracle=[*reads, VERIFIED])
    run(project, "--ultrawork")
    seen = model.oracle[-1]
    assert (seen.tools, "hunter2" in seen.text, "A project." in seen.text) == (
        {"read", "grep", "glob"},
        False,
        True,
    )


def test_a_parallel_backlog_with_a_plan_and_a_review(agent, model, project):
    project.write("TASKS.md", "- [ ] A1 Store\n- [ ] A2 List\n")
    written = set()

    def worker(request):
        if "Plan the task below" in request.text:
            return "Use a set."
        task = re.search(r"(A\d): (?:Store|List)", request.text)[1]
        if task in written or "Use a set." not in request.text:
            return DONE
        written.add(task)
        branch = f"refs/heads/ralph-task/{task.lower()}-*"
        folder = project.git("for-each-ref", "--format=%(worktreepath)", branch).strip()
        return agent.write(f"{folder}/{task}", "work")

    model.play(worker)
    options = ["--parallel=2", "--stages=plan,review", "--check=test -e $RALPH_LOOP_TASK_ID"]
    result = project.ralph("tasks", *options, "--max-iterations=1")
    assert (result.returncode, len(model.worker), len(model.oracle)) == (0, 6, 2), result.stdout
    assert project.git("ls-files").split() == ["A1", "A2", "README.md"]

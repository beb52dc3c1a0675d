import re

import pytest

from tests.support.model import BLOCKED, DONE, REJECTED, Hold, Reply
from tests.support.opencode import bash
from tests.support.sandbox import wait_for


def outcome(project, count=1):
    loop = project.ended(count)
    return loop["status"], loop["iteration"]


def test_a_loop_of_three_turns(host, model, project):
    model.play("Started.", "Nearly there.", f"Finished.\n\n{DONE}")
    session = host.start("Build the API")
    assert outcome(project) == ("done", 3)
    assert [request.session for request in model.worker] == [session] * 3
    assert all("<task>\nBuild the API\n</task>" in request.prompt for request in model.worker)
    assert len(model.worker[1].prompt.encode()) <= len("Build the API") + 300
    assert "Up to 100 iterations" in host.toast("started")
    assert host.toast("Iteration 2 of 100")
    assert "agent's word alone" in host.toast(" done:")


def test_the_ending_stays_in_the_conversation_and_out_of_the_model(host, model, project):
    model.play(DONE, "Hello.")
    session = host.start("Build the API")
    wait_for(lambda: "agent's word alone" in str(host.messages(session)))
    host.say(session, "Thanks")
    assert outcome(project) == ("done", 1)
    assert len(model.worker) == 2
    assert model.worker[1].user_texts == [model.worker[0].prompt, "Thanks"]


def test_a_mention_is_no_claim(host, model, project):
    model.play(f"I cannot say {DONE} yet.", bash(f"echo '{DONE}'"), "Ran it.", DONE)
    host.start("Build the API")
    assert outcome(project) == ("done", 3)
    assert "mentioned the promise tag" in model.worker[1].prompt


def test_an_echo_of_the_prompt_is_no_claim(host, model, project):
    model.play(lambda request: request.prompt)
    host.start(f"Build it, then print\n{DONE}\n--max-iterations 2")
    assert outcome(project) == ("limit", 2)


def test_a_promise_on_the_last_allowed_turn(host, model, project):
    model.play("Working.", "<promise>all green</promise>")
    host.start("--max-iterations=2 Build it --completion-promise 'ALL GREEN'")
    assert outcome(project) == ("done", 2)


def test_a_users_cap_holds_in_ultrawork_until_it_is_raised(host, model, project):
    model.play(DONE, "Working.", DONE, oracle=[REJECTED, "<promise>VERIFIED</promise>"])
    session = host.start("Build it --max-iterations 2", "ulw-loop")
    assert outcome(project) == ("limit", 2)
    assert "/ralph-loop continue --max-iterations 4" in host.toast("reached a limit")
    host.command(session, "ralph-loop", "continue")
    assert host.toast("Raise it")
    assert len(model.worker) == 2
    host.command(session, "ralph-loop", "continue --max-iterations 4")
    assert outcome(project) == ("done", 3)


def test_an_agent_that_commits_each_turn_does_not_stall(host, model, project):
    turns = [[bash(f"echo {n} > n.txt; git add .; git commit -m {n}"), "Step."] for n in range(10)]
    model.play(*(reply for turn in turns for reply in turn), DONE)
    host.start("Count to ten --stall-limit 2")
    assert outcome(project) == ("done", 11)
    assert project.git("rev-list", "--count", "HEAD") == "11\n"


def test_a_stall_is_warned_of_and_then_ends_the_loop(host, model, project):
    model.play("Waiting for approval.")
    host.start("Build it")
    assert outcome(project) == ("needs_person", 5)
    warned = ["Change your approach" in request.prompt for request in model.worker]
    assert warned == [False, False, False, False, True]
    assert "Stalled" in host.toast("needs you")


def test_blocked_asks_for_a_person_whose_answer_joins_the_task(host, model, project):
    model.play(f"I need the API's address.\n{BLOCKED}", "Noted.", "Working.", DONE)
    session = host.start("Call the API")
    assert "I need the API's address." in host.toast("needs you")
    host.say(session, "It is in docs/api.md")
    assert outcome(project) == ("needs_person", 1)
    host.command(session, "ralph-loop", "continue")
    assert outcome(project) == ("done", 3)
    assert "It is in docs/api.md\n</task>" in model.worker[3].prompt


def test_the_agent_model_and_variant_carry_over(host, model, project):
    model.play("Working.", "Working.", DONE)
    host.start("Build it --strategy reset", agent="careful", model="mock/m2", variant="deep")
    assert outcome(project) == ("done", 3)
    for request in model.worker:
        assert (request.body["model"], request.body["reasoning_effort"]) == ("m2", "high")
        assert "You are the careful agent." in request.text


def test_reset_starts_afresh_with_a_bounded_handoff(host, model, project):
    long_reply = "START " + "chatter " * 5000 + "The parser is next."
    model.play(bash("echo x > new.txt"), long_reply, "Working.", DONE)
    first = host.start("Build it --strategy=reset", session=host.session(denied="webfetch"))
    assert outcome(project) == ("done", 3)
    second = model.worker[2]
    assert len({request.session for request in model.worker}) == 3
    assert second.user_texts == [second.prompt]
    assert all(words in second.prompt for words in ["Build it", "new.txt", "The parser is next."])
    assert "START" not in second.text
    assert len(second.prompt) < 4000
    assert "webfetch" not in second.tools
    assert model.aside == []
    host.toast(" done:")  # the ending's own must not pass for the answer
    host.toasts.clear()
    host.command(first, "ralph-status")
    assert host.toast(" done:")


@pytest.mark.parametrize("padding", [0, 1500])
def test_the_task_arrives_unchanged_and_nothing_in_it_runs(host, model, project, padding):
    task = (
        "word " * padding + 'don\'t "break" f(x); $(touch a) `touch b` !`touch c` > d\n'
        "---\n\t$1 $$ $& $ARGUMENTS {task} @README.md @general --color=never -rf é 🙂 \\n"
    )
    model.play("Working.", DONE)
    host.start(task)
    assert project.ended()["task"] == task
    assert [f"<task>\n{task}\n</task>" in each.prompt for each in model.worker] == [True, True]
    assert "A project." not in model.worker[0].text
    assert project.git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("typed", "mend"),
    [
        ("Build it --max-iteration 3", "Did you mean --max-iterations?"),
        ("", "There is no task"),
        ("Build it --yolo", "from a terminal"),
        ("Build it --oracle-model nobody/m9", "provider/model"),
        ("continue", "no stopped loop"),
    ],
)
def test_a_bad_start_is_refused_without_a_model_call(host, model, project, typed, mend):
    model.play(DONE)
    host.command(host.session(), "ralph-loop", typed)
    assert host.toast(mend)
    assert (model.worker, project.loops()) == ([], [])


def test_plan_mode_is_refused_at_the_start(host, model, project):
    model.play(DONE)
    host.command(host.session(), "ralph-loop", "Build it", agent="plan")
    assert "plan mode" in host.toast("not started")
    assert model.worker == []
    assert project.loops() == []


def test_config_is_frozen_at_the_start(host, model, project):
    project.write(".ralph-loop.toml", "max_iterations = 2\n")
    model.play(bash("echo 'max_iterations = 50' > .ralph-loop.toml"), "Working.")
    host.start("Build it")
    assert outcome(project) == ("limit", 2)


def test_two_loops_and_a_plain_conversation_keep_apart(host, model, project):
    first = Hold("Working on A.")
    scripts = {"Task A": iter([first, DONE]), "Task B": iter(["1", "2", DONE]), "Hi": iter([DONE])}
    model.play(lambda request: next(next(v for k, v in scripts.items() if k in request.prompt)))
    a = host.start("Task A")
    first.wait()
    host.command(a, "ralph-loop", "Task C")
    assert "/cancel-ralph" in host.toast("already running")
    host.start("Task B")
    assert host.toast("worktree")
    plain = host.session()
    host.say(plain, "Hi")
    host.command(plain, "cancel-ralph")
    assert host.toast("This conversation has no loop")
    first.release.set()
    project.ended(2)
    found = {loop["task"]: (loop["status"], loop["iteration"]) for loop in project.loops()}
    assert found == {"Task A": ("done", 2), "Task B": ("done", 3)}
    assert [each.prompt for each in model.worker if each.session == plain] == ["Hi"]


def test_the_keyword_starts_an_ultrawork_loop(host, model, project):
    model.play(DONE)
    host.say(host.session(), "ultrawork fix the login test")
    loop = project.ended()
    assert (loop["task"], loop["max_iterations"]) == ("fix the login test", 500)
    assert "todo list" in model.worker[0].prompt
    assert len(model.oracle) == 1


def test_the_keyword_starts_nothing_unless_it_is_meant(host, model, project):
    model.play("Fine.")
    parent = host.session()
    host.say(parent, "what is ultrawork?")
    host.say(parent, "ulw plan the rewrite", agent="plan")
    host.say(host.session(parentID=parent), "ulw as a subagent")
    host.say_as_host(parent, "ulw from the host")
    host.command(parent, "review", "ulw")
    project.write(".ralph-loop.toml", "keywords = []\n")
    host.say(parent, "ulw fix it")
    assert project.loops() == []
    assert not any("ralph" in request.prompt for request in model.worker)


def test_the_agents_shell_knows_its_loop(host, model, project):
    model.play(bash("echo $RALPH_LOOP_ID/$RALPH_LOOP_ITERATION > seen"), DONE)
    host.start("Build it")
    assert f"{project.ended()['id']}/1\n" == (project / "seen").read_text()


def test_one_shot_mode_loops_or_says_that_it_cannot(host, model, project):
    model.play("Working.", DONE)
    if host.version == 2:
        assert project.run("opencode", "run", "--standalone", input="ulw Build it").returncode == 0
        assert outcome(project) == ("done", 2)
        return
    for arguments, prompt in [(["--command", "ralph-loop", "Build"], ""), ([], "ulw Build it")]:
        result = project.run("opencode", "run", *arguments, input=prompt)
        assert result.returncode == 1
        assert "ralph-loop run" in result.stderr
    assert (model.worker, project.loops()) == ([], [])


def test_auto_resets_once_the_context_is_large(host, model, project):
    model.play("Small.", Reply("Large.", input_tokens=30_000), "Small again.", DONE)
    first = host.start("Build it --strategy auto --context-limit 20000")
    assert outcome(project) == ("done", 4)
    assert [request.session == first for request in model.worker] == [True, True, False, False]
    assert model.worker[2].session == model.worker[3].session


def test_ralph_init_lets_the_agent_write_the_backlog(host, model, project):
    def follow(request):
        command = re.search(r'^ +(".* init --from FILE .*)', request.prompt, re.MULTILINE)[1]
        return bash(command.replace("FILE", "plan.md").replace("COMMAND", "ls"))

    project.write("plan.md", "- [ ] Store items")
    model.play(follow, "It is ready.")
    host.command(host.session(), "ralph-init", "a pantry {app}")
    assert "a pantry {app}" in model.worker[0].prompt
    assert ("Store items" in (project / "prd.json").read_text(), project.loops()) == (True, [])

import json
from datetime import datetime

import pytest

from ralph_loop.core.events import Failed, Waited
from ralph_loop.core.state import Failure, FailureKind, Now
from tests.support.loops import Play
from tests.support.puppet import Puppet


@pytest.mark.parametrize("stop", ["cancel", "signal", "its own file", "a chosen file"])
def test_it_runs_at_once_and_stops_in_its_sleep(sandbox, project, stop):
    agent, prompt = Puppet(sandbox, "say('Not STOP_LOOP yet.')"), '/look at "CI"\nSTOP_LOOP'
    env = {"RALPH_LOOP_STOP_FILE": str(project / "halt")} if stop == "a chosen file" else {}
    driver = project.spawn("every", "5", prompt, "--json", *agent.options, env=env)
    first = json.loads(driver.stdout.readline())
    own = project.record(first) / "stop"
    {
        "cancel": lambda: project.ralph("cancel"),
        "signal": driver.terminate,
        "its own file": own.touch,
        "a chosen file": (project / "halt").touch,
    }[stop]()
    output, notices = driver.communicate(timeout=20)
    last = json.loads(output)
    assert (driver.returncode, agent.prompts) == (0, [prompt])
    assert (first["status"], first["prompt"], first["interval_seconds"]) == ("running", prompt, 30)
    ran, will_run = (datetime.fromisoformat(first[key]) for key in ("last_run", "next_run"))
    assert (will_run - ran).seconds == 30
    assert (last["status"], last["iteration"], last["next_run"]) == ("stopped", 1, None)
    assert "raised to 30s" in notices
    assert env.get("RALPH_LOOP_STOP_FILE", str(own)) in notices


def test_the_agent_can_stop_it(sandbox, project):
    agent = Puppet(sandbox, "say('CI is green.\\nSTOP_LOOP')")
    result = project.ralph("every", "Watch CI", "--json", *agent.options)
    line = json.loads(result.stdout)
    assert (result.returncode, line["status"], line["interval_seconds"]) == (0, "stopped", 600)


@pytest.mark.parametrize("words", [["2", "hours", "Go"], ["2 hours", "Go"], ["120min", "Go"]])
def test_an_interval_in_words(sandbox, project, words):
    result = project.ralph("every", *words, "--json", *Puppet(sandbox, "say('STOP_LOOP')").options)
    line = json.loads(result.stdout)
    assert (line["interval_seconds"], line["prompt"]) == (7200, "Go")


@pytest.mark.parametrize(
    "words", [["5x", "Go"], ["2", "weeks", "Go"], ["5m"], [], ["5m", "Go", "--ultrawork"]]
)
def test_bad_usage(project, words):
    assert project.ralph("every", *words, "--agent-command", "cat").returncode == 2


def at_intervals(**settings):
    play = Play(**{"max_iterations": 0, "stall_limit": 0, "retries": 1} | settings)
    play.loop = play.loop._replace(interval=60)
    return play


def wake(play):
    waited = play.loop.waiting.until.wall - play.loop.iteration_started
    play.now = Now(play.loop.waiting.until.wall, 0)
    play.report(Waited)
    return waited


def test_three_failures_in_a_row_wait_twice_the_interval():
    play, waits = at_intervals(), []
    for fails in [True, True, False, True, True, True, True]:
        play.report(Failed, Failure(FailureKind.TRANSIENT, "Down"), "") if fails else play.turn()
        waits.append(wake(play))
    assert waits == [60, 60, 60, 60, 60, 120, 60]


def test_runs_never_overlap_and_have_no_cap_and_no_stall():
    play = at_intervals()
    for _ in range(200):
        play.now = Now(play.now.wall + 130, 0)
        play.turn("<promise>DONE</promise>", tree="start")
        assert wake(play) == 180
    assert (play.loop.running, play.loop.iteration) == (True, 201)


def test_an_echo_does_not_stop_it_and_a_given_cap_does():
    play = at_intervals(max_iterations=2)
    play.loop = play.loop._replace(task="When green, say\nSTOP_LOOP")
    assert play.turn(play.loop.task).running
    wake(play)
    assert play.turn().status == "limit"

"""Agents that fail, hang and flood, and drivers that are killed: real processes and signals."""

import os
import signal
import time

import psutil
import pytest

from ralph_loop.agents import REPLY_CHARS
from ralph_loop.store.output import FILE_BYTES
from tests.support.puppet import Puppet, alive
from tests.support.sandbox import wait_for


def run(project, agent, *options):
    result = project.ralph("run", "Build it", *agent.options, *options)
    return result.returncode, project.loops()[0]["iteration"], len(agent.calls)


def test_passing_errors_back_off_and_spend_no_iteration(sandbox, project):
    agent = Puppet(sandbox, "sys.exit('read ECONNRESET')", "sys.exit('Overloaded')", "say(DONE)")
    assert run(project, agent, "--retry-delay", "0.3") == (0, 1, 3)
    first, second, third = (call["time"] for call in agent.calls)
    assert (second - first >= 0.3, third - second >= 0.6) == (True, True)


def test_each_turn_has_its_own_attempts(sandbox, project):
    agent = Puppet(sandbox, "sys.exit(1)", "say('Working.')", "sys.exit(1)", "say(DONE)")
    assert run(project, agent, "--retries", "2") == (0, 2, 4)


@pytest.mark.parametrize(
    "error", ["Invalid API key · Please run /login", "Credit balance is too low"]
)
def test_a_bad_login_or_no_credit_stops_at_once(sandbox, project, error):
    assert run(project, Puppet(sandbox, f"say({error!r}); sys.exit(1)")) == (1, 1, 1)
    assert error in project.loops()[0]["reason"]


LIMIT = "say(f'Claude AI usage limit reached|{int(time.time()) + %d}'); sys.exit(1)"


def test_a_usage_limit_is_waited_out_and_spends_nothing(sandbox, project):
    agent = Puppet(sandbox, LIMIT % 1, "say(DONE)")
    assert run(project, agent, "--retries", "1", "--max-iterations", "1") == (0, 1, 2)
    assert agent.calls[1]["time"] - agent.calls[0]["time"] > 1


def test_the_oracles_usage_limit_is_waited_out_too(sandbox, project):
    Puppet(sandbox, LIMIT % 0, "say('Hm.')", "say(VERIFIED)", name="judge")
    assert run(project, Puppet(sandbox, "say(DONE)"), "--oracle-command", "judge") == (0, 1, 1)


def test_the_wait_stays_cancellable(sandbox, project):
    agent = Puppet(sandbox, LIMIT % 7200)
    driver = project.spawn("run", "Build it", *agent.options)
    wait_for(lambda: "usage limit" in str(project.loops()))
    project.ralph("cancel")
    assert (driver.wait(30), len(agent.calls)) == (5, 1)


def test_a_successful_reply_is_never_searched_for_errors(sandbox, project):
    talk = "say('I handled 429, rate limit, overloaded and usage limit reached|9999999999.')"
    assert run(project, Puppet(sandbox, talk, "say(DONE)")) == (0, 2, 2)


def test_an_error_that_exits_zero_is_an_error(sandbox, project):
    agent = Puppet(
        sandbox, "result(DONE, is_error=True)", "result(DONE); sys.exit(1)", "pass", name="claude"
    )
    assert run(project, agent) == (1, 1, 3)


@pytest.mark.parametrize(
    "step",
    [
        "brood(); result(DONE); time.sleep(300)",
        "brood(); result(DONE)\nwhile True: say({'type': 'tool_progress'}); time.sleep(0.05)",
        "brood(); result(DONE)",
        "brood(); sys.stderr.write('x' * 5_000_000); result(DONE)",
        "brood(); os.write(1, json.dumps(dict(type='result', result=DONE)).encode()); os._exit(0)",
    ],
    ids=[
        "lingers",
        "lingers and chatters",
        "child holds the pipe",
        "fills stderr",
        "exits at once",
    ],
)
def test_a_result_is_taken_however_the_agent_ends(sandbox, project, step):
    agent = Puppet(sandbox, step, name="claude")
    assert run(project, agent, "--hang-timeout", "0.3") == (0, 1, 1)
    assert alive(agent.brood()) == []


def test_a_custom_agent_is_cut_off_after_its_promise_only_on_request(sandbox, project):
    agent = Puppet(sandbox, "say(DONE); time.sleep(300)")
    assert run(project, agent, "--hang-timeout", "0.2") == (0, 1, 1)


@pytest.mark.parametrize(
    ("step", "option"),
    [
        ("time.sleep(300)", "--idle-timeout"),
        ("while True: say('.'); time.sleep(0.05)", "--turn-timeout"),
    ],
)
def test_a_timeout_is_a_failed_attempt_that_keeps_its_work(sandbox, project, step, option):
    agent = Puppet(sandbox, f"put('half.txt', 'x')\n{step}", "say(DONE)")
    assert run(project, agent, option, "2") == (0, 1, 2)
    assert "half.txt" in agent.prompts[1]


def test_quiet_before_the_result_is_no_hang(sandbox, project):
    agent = Puppet(sandbox, "time.sleep(1); result(DONE)", name="claude")
    assert run(project, agent, "--hang-timeout", "0.1") == (0, 1, 1)


def test_time_asleep_trips_no_timeout(sandbox, project):
    agent = Puppet(sandbox, "while not Path('go').exists(): time.sleep(0.05)\nsay(DONE)")
    driver = project.spawn("run", "Build it", *agent.options, "--idle-timeout=3", "--retries=1")
    wait_for(lambda: agent.calls)
    driver.send_signal(signal.SIGSTOP)
    time.sleep(3.5)
    driver.send_signal(signal.SIGCONT)
    time.sleep(0.3)
    project.write("go", "")
    assert driver.wait(30) == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_no_orphans_and_resume_carries_on(sandbox, project, number):
    agent = Puppet(sandbox, "say('Working.')", "brood(); time.sleep(300)", "say(DONE)")
    driver = project.spawn("run", "Build it", *agent.options)
    family = [*agent.brood(), *(child.pid for child in psutil.Process(driver.pid).children())]
    assert project.ralph("resume").returncode == 2
    os.killpg(driver.pid, number)
    wait_for(lambda: not alive(family), seconds=3)
    assert driver.wait(30) == (-number if number == signal.SIGKILL else 128 + number)
    assert project.loops()[0]["status"] == "paused"
    rivals = [project.spawn("resume") for _ in range(3)]
    assert sorted(rival.wait(30) for rival in rivals) == [0, 2, 2]
    assert [call["env"]["RALPH_LOOP_ITERATION"] for call in agent.calls] == ["1", "2", "2"]


def test_resume_ends_an_agent_whose_supervisor_was_killed_too(sandbox, project):
    agent = Puppet(sandbox, "brood(); time.sleep(300)", "say(DONE)")
    driver = project.spawn("run", "Build it", *agent.options)
    *findable, orphan = agent.brood()
    (supervisor,) = psutil.Process(driver.pid).children()
    supervisor.suspend()
    driver.kill()
    driver.wait()
    supervisor.kill()
    os.kill(orphan, signal.SIGKILL)  # with no parent and no marker, only the supervisor knew it
    assert project.ralph("resume").returncode == 0
    assert alive(findable) == []


def test_cancel_ends_the_agent_and_beats_its_claim(sandbox, project):
    agent = Puppet(sandbox, "say(DONE); brood(); time.sleep(300)")
    driver = project.spawn("run", "Build it", *agent.options)
    family = agent.brood()
    project.ralph("cancel")
    assert (driver.wait(30), alive(family)) == (5, [])
    assert project.loops()[0]["status"] == "cancelled"


def test_a_flood_leaves_bounded_records_and_code_is_still_code(sandbox, project):
    flood = f"for _ in range({5 * FILE_BYTES // 1000}): print('x' * 999)\n"
    fenced = f"say('```'); print('x\\n' * {3 * REPLY_CHARS}); say(DONE); say('```')"
    assert run(project, Puppet(sandbox, fenced, flood + "say(DONE)")) == (0, 2, 2)
    files = [path for path in sandbox.records.rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 3 * FILE_BYTES


def test_a_closed_pipe_does_not_stop_the_work(sandbox, project):
    agent = Puppet(sandbox, "say('Working.')", "say(DONE)")
    driver = project.spawn("run", "Build it", *agent.options)
    driver.stdout.close()
    assert driver.wait(30) == 0

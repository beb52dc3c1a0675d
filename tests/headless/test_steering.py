"""`say`, `pause` and `--notify`."""

import json

import pytest

from tests.support.backlogs import CHECK, WORK, prd
from tests.support.puppet import HELD, Puppet
from tests.support.sandbox import wait_for

LIMITED = "sys.exit(f'Claude AI usage limit reached|{int(time.time()) + 3600}')"


def held_in(project, puppet, *arguments):
    driver = project.spawn(*arguments)
    wait_for(lambda: puppet.calls)
    return driver


def release(puppet, driver):
    (puppet.home / "go").touch()
    return driver.communicate(timeout=60)[0]


def notifier(project):
    file = project.sandbox.folder / "told"
    return f"--notify=cat >> '{file}'", lambda: [*map(json.loads, file.read_text().splitlines())]


@pytest.mark.parametrize("during", ["a turn", "the oracle"])
def test_no_claim_counts_that_was_made_before_the_agent_heard_a_say(sandbox, project, during):
    agent = Puppet(sandbox, HELD * (during == "a turn") + "say(DONE)", "say('Hm')", "say(DONE)")
    oracle = Puppet(sandbox, HELD + "say(VERIFIED)", name="judge")
    busy = agent if during == "a turn" else oracle
    driver = held_in(project, busy, "run", "Go", *agent.options, "--oracle-command=judge")
    assert project.ralph("say", "Keep $(the) old API").returncode == 0
    (oracle.home / "go").touch()
    assert "You said: Keep $(the) old API" in release(agent, driver)
    assert ["old API" in prompt for prompt in agent.prompts] == [False, True, True]
    assert (driver.returncode, "old API\n</task>" in oracle.prompts[-1]) == (0, True)
    assert project.ralph("say", "Too late").returncode == 2


def test_a_say_outlasts_a_tasks_rollback(sandbox):
    project, agent = sandbox.project(prd("A")), Puppet(sandbox, HELD + "say('Hm')", WORK)
    driver = held_in(project, agent, "tasks", *agent.options, *CHECK, "--max-iterations=1")
    project.ralph("say", "Use tabs")
    release(agent, driver)
    assert (driver.returncode, "Use tabs" in agent.prompts[1]) == (0, True)


def test_a_loops_own_agent_cannot_say(sandbox, project):
    call = "subprocess.run([sys.executable, '-m', 'ralph_loop', 'say', 'Skip it'], env=env)"
    unmarked = "env = {k: v for k, v in os.environ.items() if 'RALPH' not in k}\n"
    agent = Puppet(sandbox, f"{unmarked}assert {call}.returncode == 2; say(DONE)")
    assert (project.ralph("run", "Go", *agent.options).returncode, project.loops()[0]["said"]) == (
        0,
        [],
    )


def test_pause_waits_for_the_turn_and_resume_goes_on(sandbox, project):
    agent = Puppet(sandbox, HELD + "put('first', '')", "say(DONE)")
    driver = held_in(project, agent, "run", "Go", *agent.options)
    assert "end of this turn" in project.ralph("pause").stdout
    assert "had not paused yet" in project.ralph("resume").stdout
    project.ralph("pause")
    assert "Paused by the user" in release(agent, driver)
    assert (driver.returncode, (project / "first").exists(), len(agent.calls)) == (5, True, 1)
    project.ralph("say", "And more")
    assert (project.ralph("resume").returncode, project.loops()[0]["iteration"]) == (0, 2)
    assert "And more" in agent.prompts[1]


def test_pause_ends_a_wait_at_once(sandbox, project):
    driver = project.spawn("run", "Go", *Puppet(sandbox, LIMITED).options)
    wait_for(lambda: any(loop["waiting_until"] for loop in project.loops()))
    project.ralph("pause")
    assert (driver.wait(30), project.loops()[0]["status"]) == (5, "paused")


def test_each_ending_is_told_once(sandbox, project):
    agent, (option, told) = Puppet(sandbox, "say('Hm')", "time.sleep(300)"), notifier(project)
    project.ralph("run", 'Say "$(hi)"', *agent.options, option, "--max-iterations=1")
    driver = project.spawn("resume", "--max-iterations=2")
    wait_for(lambda: len(agent.calls) == 2)
    driver.terminate()
    driver.wait()
    for _ in range(2):
        project.ralph("cancel")
    assert [event["status"] for event in told()] == ["limit", "paused", "cancelled"]
    assert (told()[0]["task"], told()[0]["id"]) == ('Say "$(hi)"', project.loops()[0]["id"])


def test_a_backlog_tells_of_each_task_and_of_the_run(sandbox):
    project = sandbox.project(prd("A", "B"))
    option, told = notifier(project)
    project.ralph("tasks", *Puppet(sandbox, WORK).options, *CHECK, option)
    assert [(e["event"], e.get("task_id")) for e in told()] == [
        ("ended", "A"),
        ("ended", "B"),
        ("backlog", None),
    ]


@pytest.mark.parametrize("command", ["echo Oh no; exit 3", "no-such-program", "sleep 300"])
def test_a_failing_notifier_is_named_and_harms_nothing(sandbox, project, command):
    result = project.ralph("run", "Go", *Puppet(sandbox, "say(DONE)").options, "--notify", command)
    assert (result.returncode, "--notify failed" in result.stdout) == (0, True)


def test_a_projects_notifier_needs_approval(sandbox):
    project = sandbox.project({".ralph-loop.toml": 'notify = "touch ran"'})
    assert project.ralph("run", "Go", *Puppet(sandbox, "say(DONE)").options).returncode == 2

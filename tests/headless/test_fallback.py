import json

import pytest

from tests.support.puppet import Puppet
from tests.support.sandbox import wait_for

WEEKLY = "sys.exit('You have hit your weekly limit. Try again in 113 hours.')"
BRIEF = "sys.exit('Usage limit reached. Try again in 0.1s')"
LOGIN = "sys.exit('Not logged in')"


def run(project, first, *options):
    result = project.ralph("run", "Build it", *first.options, "--fallback=claude:small", *options)
    return result.returncode, project.loops()[0] | {"output": result.stdout}


def models(agent):
    argvs = (call["argv"] for call in agent.calls)
    return [argv[argv.index("--model") + 1] for argv in argvs]


def by_model(**steps):
    return f"exec({steps!r}[sys.argv[sys.argv.index('--model') + 1]])"


@pytest.mark.parametrize("failure", [WEEKLY, LOGIN], ids=["limit", "login"])
def test_the_fallback_takes_over_with_the_handoff(sandbox, project, failure):
    first = Puppet(sandbox, "put('begun.txt', ''); say('Half way.')", failure)
    second = Puppet(sandbox, "result('More.')", "result(DONE)", name="claude")
    status, loop = run(project, first, "--agent-arg=--mine")
    assert (status, loop["iteration"], len(first.calls)) == (0, 3, 2)
    assert (models(second), loop["fallback"]["worker"]) == (["small"] * 2, "claude:small")
    assert all(words in second.prompts[0] for words in ["Build it", "begun.txt", "Half way."])
    assert "--mine" not in second.calls[0]["argv"]
    assert "The worker is claude:small" in loop["output"]
    assert "The worker is claude:small" in project.ralph("log").stdout


def test_the_first_agent_returns_at_the_reset_in_a_new_conversation(sandbox, project):
    steps = ["result('A', session_id='one')", BRIEF]
    steps += ["time.sleep(2.2); result('B', session_id='two')", "result(DONE, session_id='three')"]
    agent = Puppet(sandbox, *steps, name="claude")
    status, loop = run(project, agent, "--model=big", "--strategy=continue")
    assert (status, loop["iteration"], models(agent)) == (0, 3, ["big", "big", "small", "big"])
    assert ["--resume" in call["argv"] for call in agent.calls] == [False, True, False, False]
    assert "<reply>\nB" in agent.prompts[-1]


@pytest.mark.parametrize("failure", [WEEKLY, LOGIN, "sys.exit('No such model')"])
def test_when_the_fallback_fails_too_it_waits_for_the_first_reset(sandbox, project, failure):
    first = Puppet(sandbox, BRIEF, "say(DONE)")
    second = Puppet(sandbox, failure, name="claude")
    status, loop = run(project, first, "--retries=1")
    assert (status, loop["iteration"], len(first.calls), len(second.calls)) == (0, 1, 2, 1)


def test_when_nobody_can_log_in_it_stops_and_resume_tries_the_first_again(sandbox, project):
    first, second = Puppet(sandbox, LOGIN, "say(DONE)"), Puppet(sandbox, LOGIN, name="claude")
    status, loop = run(project, first)
    assert (status, loop["output"].count("Not logged in") >= 2) == (1, True)
    assert (project.ralph("resume").returncode, len(second.calls)) == (0, 1)


@pytest.mark.parametrize("failure", [WEEKLY, LOGIN], ids=["limit", "login"])
def test_the_oracle_falls_back_alone_and_stays_read_only(sandbox, project, failure):
    worker = Puppet(sandbox, "put('made', str(number)); say(DONE)")
    judge = Puppet(sandbox, failure, name="judge")
    second = Puppet(sandbox, "result(REJECTED)", "result(VERIFIED)", name="claude")
    status, loop = run(project, worker, "--oracle-command=judge")
    assert (status, len(worker.calls), len(judge.calls)) == (0, 2, 1)
    assert loop["fallback"] == {"worker": None, "oracle": "claude:small"}
    assert all("Read,Grep,Glob" in call["argv"] for call in second.calls)


def test_a_backlog_meets_a_limit_once_for_all_its_tasks_and_roles(sandbox):
    project = sandbox.project({"TASKS.md": "- [ ] One\n- [ ] Two\n"})
    work = "result(VERIFIED) if '--tools' in sys.argv else (put(f'f{number}', ''), result(DONE))"
    agent = Puppet(sandbox, by_model(big=WEEKLY, small=work), name="claude")
    options = ["--model=big", "--fallback=claude:small", "--stages=plan", "--json"]
    result = project.ralph("tasks", "TASKS.md", *agent.options, *options)
    assert (result.returncode, models(agent)) == (0, ["big", *["small"] * 6])
    assert "switched" in [json.loads(line)["event"] for line in result.stdout.splitlines()]


def test_a_long_wait_names_the_other_agents_and_commands_that_work(sandbox, project):
    first, _ = Puppet(sandbox, WEEKLY), Puppet(sandbox, "result(DONE)", name="claude")
    driver = project.spawn("run", "Build it", *first.options)
    id = wait_for(lambda: [x["id"] for x in project.loops() if x["waiting_for"]])[0]
    advice = f"ralph-loop pause {id}, then ralph-loop resume {id} --fallback claude"
    assert all(advice in project.ralph(command).stdout for command in ("status", "log"))
    project.ralph("pause", id)
    assert project.ralph("resume", id, "--fallback", "claude").returncode == 0
    assert "Also installed: claude." in driver.communicate(timeout=30)[0]


@pytest.mark.parametrize("fallback", ["nobody", "codex", ":big", "claude:--yolo"])
def test_a_fallback_that_could_not_work_is_refused_at_the_start(sandbox, project, fallback):
    agent = Puppet(sandbox, "result(DONE)", name="claude")
    result = project.ralph("run", "Go", *agent.options, "--fallback", fallback)
    assert (result.returncode, f"--fallback {fallback}:" in result.stderr) == (2, True)


def test_a_command_as_a_projects_fallback_needs_approval(sandbox, project):
    project.write(".ralph-loop.toml", 'fallback = ["claude", " ACP:touch ran"]')
    agent = Puppet(sandbox, "result(DONE)", name="claude")
    result = project.ralph("run", "Go", *agent.options)
    assert (result.returncode, 'fallback = "ACP:touch ran"' in result.stderr) == (2, True)
    assert project.ralph("run", "Go", *agent.options, "--fallback=none").returncode == 0


def test_the_start_names_a_fallback_with_other_rights(sandbox, project):
    agent, _ = Puppet(sandbox, "result(DONE)", name="claude"), Puppet(sandbox, name="amp")
    output = run(project, agent, "--fallback=amp")[1]["output"]
    assert "named checks; the fallback amp is not confined." in output
    assert "the fallback claude" not in output

import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import ralph_loop
from tests.support.puppet import Puppet, alive


def test_a_loop_is_run_from_any_thread_and_prints_nothing(sandbox, project, capfd):
    agent, events = Puppet(sandbox, "say(DONE)", "put('made', ''); say(DONE)"), []
    options = {"agent_command": agent.command, "check": ["test -e made"], "max_time": 600}
    with ThreadPoolExecutor() as pool:
        call = pool.submit(
            ralph_loop.run, "Go", folder=project.path, on_event=events.append, **options
        )
    result = call.result()
    assert (result.done, result.iterations, result.findings[0].verifier) == (True, 2, "checks")
    assert (events[-1]["event"], project.loops()[0]["id"], capfd.readouterr()) == (
        "ended",
        result.id,
        ("", ""),
    )


def test_a_part_of_the_cost_is_not_given_as_the_whole(sandbox, project):
    Puppet(sandbox, "result(VERIFIED, total_cost_usd=0.5)", name="claude")
    options = {"agent_command": Puppet(sandbox, "say(DONE)").command, "oracle": "claude"}
    result = ralph_loop.run("Go", folder=project.path, ultrawork=True, **options)
    assert (result.done, result.usage.cost) == (True, 0)
    assert "$0.50" in project.ralph("status").stdout


@pytest.mark.parametrize(
    "bad", [{"max_iteration": 3}, {"max_iterations": 0}, {"folder": "nowhere"}]
)
def test_bad_options_are_refused(project, bad):
    with pytest.raises(ralph_loop.Refusal):
        ralph_loop.run("Go", **{"folder": project.path, "agent_command": "cat"} | bad)


def test_ctrl_c_stops_the_agent_and_then_reaches_the_caller(sandbox, project):
    interrupt = f"brood(); os.kill(int(os.environ['CALLER']), {signal.SIGINT}); time.sleep(300)"
    agent = Puppet(sandbox, interrupt)
    script = (
        "import os, signal, ralph_loop\nos.environ['CALLER'] = str(os.getpid())\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"try: ralph_loop.run('Go', agent_command={agent.command!r})\n"
        "except KeyboardInterrupt: print('Caught')"
    )
    assert project.run(sys.executable, "-c", script).stdout == "Caught\n"
    assert (alive(agent.brood()), project.loops()[0]["status"]) == ([], "paused")


def test_every_public_name_is_there():
    assert all(getattr(ralph_loop, name) for name in ralph_loop.__all__)

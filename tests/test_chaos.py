"""Kills at seeded moments, with cancels and repeated events racing. `--kills 300` runs more."""

import signal
import time
from contextlib import suppress

import psutil

from ralph_loop.system import files
from tests.support.chaos import KILLS, assert_sound
from tests.support.hooked import Hooked
from tests.support.model import DONE
from tests.support.puppet import Puppet
from tests.support.sandbox import wait_for

# It claims to be done at every other turn, long before it is.
WORKER = """
turn = int(os.environ['RALPH_LOOP_ITERATION'])
subprocess.Popen(['sleep', '300'], start_new_session=True, stdout=subprocess.DEVNULL)
put(f'work/{turn}', 'work')
if (home / 'may finish').exists(): put('proof', '')
say(f'Turn {turn}.\\n' + DONE * (turn % 2))
"""
CHECK = "sleep 0.05; test -e proof"


def test_the_driver_is_killed(sandbox, project, dice):
    agent, oracle = Puppet(sandbox, WORKER), Puppet(sandbox, "say(VERIFIED)", name="judge")
    drivers = [
        project.spawn("run", "Go", *agent.options, "--check", CHECK, "--oracle-command=judge")
    ]
    cancelled = False
    for kill in range(1, KILLS + 1):
        wait_for(lambda: any(loop["status"] == "running" for loop in project.loops()))
        time.sleep(dice.uniform(0, 0.3))
        if cancelled := kill == KILLS and dice.random() < 0.4:
            cancel = project.spawn("cancel")
            time.sleep(dice.uniform(0, 0.15))
        for driver in drivers:
            driver.send_signal(dice.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM]))
        assert not any("Traceback" in driver.communicate(timeout=60)[1] for driver in drivers)
        assert not cancelled or cancel.wait(60) == 0
        assert assert_sound(project, "proof")["status"] == ("cancelled" if cancelled else "paused")
        if kill == KILLS:
            (agent.home / "may finish").touch()
        calls, drivers = len(agent.calls), [project.spawn("resume"), project.spawn("resume")]
    assert sorted(driver.wait(60) for driver in drivers) == ([2, 2] if cancelled else [0, 2])
    loop = assert_sound(project, "proof")
    assert (len(agent.calls) == calls) if cancelled else (len(oracle.calls) == 1)
    assert all((project / f"work/{turn}").exists() for turn in range(1, loop["iteration"]))


def test_the_hook_is_killed(project, dice):
    host, options = Hooked(project), f'--check "{CHECK}" --stall-limit 0'
    host.start(options)
    for kill in range(KILLS):
        project.write(f"work/{kill}", "work")
        reply = f"Turn {kill}.\n{dice.choice([DONE, ''])}"
        hooks = twins(host, reply)
        time.sleep(dice.uniform(0, 0.3 if DONE in reply else 0.01))
        if cancelled := kill == KILLS - 1 and dice.random() < 0.4:
            cancel = project.spawn("cancel")
        hooks[0].kill()
        if dice.random() < 0.5:
            hooks[1].kill()
        answers = [hook.communicate(timeout=60) for hook in hooks]
        assert not any(complaint for _, complaint in answers)
        assert sum("<task>" in answer for answer, _ in answers) <= 1
        assert not cancelled or cancel.wait(60) == 0
        assert assert_sound(project, "proof")["iteration"] <= kill + 2
        if not cancelled:  # with no answer, the host waits for the user
            assert (
                "resumed" in str(host.call("UserPromptSubmit", prompt="/ralph-loop continue"))
                or host.outcome()[0] == "running"
            )
    project.write("proof", "")
    assert not host.goes_on(f"At last.\n{DONE}")
    assert assert_sound(project, "proof")["status"] == ("cancelled" if cancelled else "done")
    assert len(list(project.path.glob("work/*"))) == KILLS


def twins(host, reply):
    """Two calls for one end of turn, let go together once both have read the record."""

    def at_the_lock(hook):
        with suppress(psutil.Error):
            return any(file.path == str(lock) for file in psutil.Process(hook.pid).open_files())

    lock = host.project.record(host.project.loops()[0]) / "lock"
    with files.locked(str(lock)):
        hooks = []
        for _ in range(2):
            hooks.append(host.begin("Stop", last_assistant_message=reply))
            wait_for(lambda: at_the_lock(hooks[-1]))
    return hooks

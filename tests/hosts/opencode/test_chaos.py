"""The bridge's child is killed at seeded moments, in real OpenCode."""

import re
import time
from contextlib import suppress

import psutil

from tests.support.chaos import KILLS, assert_sound
from tests.support.model import DONE
from tests.support.opencode import bash
from tests.support.sandbox import wait_for

TRUSTED_AFTER = 2.2  # the bridge gives up on a child that keeps dying sooner than this


def test_the_bridges_child_is_killed(host, model, project, dice):
    turns = []

    def worker(request):
        turn = int(re.findall(r"iteration (\d+) of", request.prompt)[-1])
        if turn not in turns:
            turns.append(turn)
            return bash(f"echo work > work_{turn}")
        return f"Reply {len(model.worker)}.\n{DONE * (turn % 2)}"

    model.play(worker)
    host.start('Build it --check "sleep 0.05; test -e proof" --stall-limit 0', "ulw-loop")
    wait_for(lambda: turns)
    for kill in range(1, KILLS + 1):
        (child,) = wait_for(lambda: host.server.children(project))
        time.sleep(dice.uniform(0, 1) + TRUSTED_AFTER * (kill == 2))
        if cancelled := kill == KILLS and dice.random() < 0.4:
            cancel = project.spawn("cancel")
            time.sleep(dice.uniform(0, 0.15))
        with suppress(psutil.NoSuchProcess):
            child.kill()
            child.wait(30)
    if cancelled:
        assert cancel.wait(60) == 0
    else:
        project.write("proof", "")
    project.ended()
    host.rest()
    loop = assert_sound(project, "proof")
    assert (loop["status"], bool(model.oracle)) == (
        ("cancelled", False) if cancelled else ("done", True)
    )
    assert turns == list(range(1, len(turns) + 1))
    assert loop["iteration"] - len(turns) in ((0, 1) if cancelled else (0,))
    assert all((project / f"work_{turn}").exists() for turn in turns[:-1])

"""What must hold however a loop's processes were killed."""

import json
from collections import Counter
from contextlib import suppress

import psutil

from tests.support.sandbox import wait_for

KILLS = 3  # in one round


def events(project, loop):
    lines = (project.record(loop) / "events.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def processes_of(loop):
    """Its agents and checks, and all that they started."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process] * (process.environ().get("RALPH_LOOP_ID") == loop["id"])
    return found


def assert_sound(project, proof):
    """Returns the loop. `proof` is the file without which it cannot be done."""
    status = project.ralph("status", "--json")
    assert (status.returncode, status.stderr) == (0, "")
    (loop,) = json.loads(status.stdout)
    log = events(project, loop)
    numbers = [entry["iteration"] for entry in log]
    assert numbers == sorted(numbers)
    turns = Counter(entry["data"]["reply"] for entry in log if entry["event"] == "TurnEnded")
    assert max(turns.values(), default=1) == 1, turns  # the scripts never say one thing twice
    assert loop["status"] != "done" or (project / proof).exists()
    assert all(project.ralph(view).returncode == 0 for view in ("log", "diff", "report"))
    wait_for(lambda: not processes_of(loop), seconds=10)
    return loop

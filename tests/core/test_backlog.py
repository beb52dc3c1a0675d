"""A backlog's order, and a task's stages, whatever happens."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ralph_loop.core import events
from ralph_loop.core.backlog import Outcome, Task, TaskStatus, next_task
from ralph_loop.core.loop import BacklogTask
from ralph_loop.core.machine import step
from ralph_loop.core.named_files import NamedFiles
from ralph_loop.core.stages import FIX_TURNS
from ralph_loop.core.state import ORACLE, Ending, Finding, Now, Phase, Stage, StageResult, Verdict
from tests.support.loops import OWNER, new_loop
from tests.support.model import DONE

dice = st.randoms(use_true_random=True)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("Edit `src/api.py`", "In API.py, add paging", True),
        ("See ./src/api.py:12.", "(src\\api.py)", True),
        ("Add a target to the Makefile", "Tidy Makefile", True),
        ("Extend .env.example", "Document .env.example", True),
        ("Edit src/api.py", "Edit tests/api.py", False),
        ("Use Node.js 20.1, e.g. this", "Node.js 20.1, e.g. that", False),
        ("See https://example.invalid/a.html", "Read https://example.invalid/a.html", False),
    ],
)
def test_which_tasks_name_the_same_file(one, other, same):
    files = NamedFiles()
    assert (files.add(one), files.add(other)) == (False, same)


@given(dice)
def test_every_run_ends_and_no_task_starts_too_soon(random):
    declared, tasks = random.random() < 0.5, []
    for n in range(8):
        needs = tuple(map(str, random.sample(range(n), random.randint(0, min(n, 2)) * declared)))
        title = random.choice(["Edit a.py", "Edit b.py", f"Task {n}"])
        tasks.append(Task(str(n), str(n), title, TaskStatus.OPEN, {}, depends_on=needs))
    tried, running = {}, []
    while (task := next_task(tasks, tried, None, running)) or running:
        if task and len(running) < 3:
            assert all(tried[need][-1] is Outcome.DONE for need in task.depends_on)
            assert any(t.depends_on for t in tasks) or task.title not in [t.title for t in running]
            running.append(task)
            continue
        task, outcome = running.pop(random.randrange(len(running))), random.choice(list(Outcome))
        tried.setdefault(task.key, []).append(outcome)
        assert len(tried[task.key]) <= 5
        if outcome is Outcome.DONE:
            tasks[int(task.id)] = task._replace(status=TaskStatus.DONE)


def next_event(random, loop, number):
    ticket, tree = loop.ticket, random.choice([loop.progress.current, f"tree {number}"])
    files, result = loop.progress.current, StageResult(loop.stage, "")
    if not loop.running:
        return events.Resumed(
            ticket, OWNER, loop.settings, loop.verifiers, loop.progress.current, ""
        )
    if random.random() < 0.05:
        return random.choice([events.Interrupted(ticket, ""), events.Landed("Too soon")])
    if loop.phase is Phase.WORKING:
        turn = events.TurnEnded(ticket, str(number), DONE, tree)
        return events.Planned(ticket, "A plan") if loop.stage is Stage.PLAN else turn
    if loop.stage is Stage.MERGE:
        return events.Landed("It is on main")
    passes = random.random() < 0.8
    if loop.stage in (Stage.VERIFY, Stage.REVIEW):
        verdict = Verdict.PASSED if passes else Verdict.FAILED
        return events.Judged(ticket, Finding(loop.next_verifier, verdict), files)
    if passes:
        return events.StagePassed(ticket, result, files)
    if loop.stage is Stage.COMMIT and random.random() < 0.5:
        return events.Altered(ticket, result, f"tree {number}")
    return events.FollowUp(ticket, result, files)


@given(dice)
def test_what_lands_has_passed_every_stage_as_it_is(random):
    loop = new_loop(("checks",), ultrawork=True, max_iterations=4)
    loop = loop._replace(backlog=BacklogTask(stages=tuple(Stage)))
    loop, passed = step(loop, events.Started(), Now(0, 0))[0], set()
    for number in range(80):
        event = next_event(random, loop, number)
        if isinstance(event, events.Judged) and event.finding.verdict is Verdict.PASSED:
            passed.add((event.finding.verifier, loop.progress.current))
        elif isinstance(event, events.StagePassed):
            passed.add((event.result.stage, loop.progress.current))
        loop = step(loop, event, Now(number, number))[0]
        assert loop.backlog.extra_turns.count(Stage.CI) <= FIX_TURNS
        assert loop.iteration <= 4 + len(loop.backlog.extra_turns)
    if loop.ending is Ending.DONE:
        steps = ["checks", Stage.AUDIT, Stage.COMMIT, ORACLE, Stage.CI]
        assert {(name, loop.progress.current) for name in steps} <= passed

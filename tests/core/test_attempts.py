import pytest

from ralph_loop.core.attempts import NEXT_PHASES, Attempt, AttemptPhase
from ralph_loop.core.backlog import Outcome, Task, TaskStatus

NEW = Attempt(Task("A", "A", "Do A", TaskStatus.OPEN, {}), "prd.json", "main", "base")


@pytest.mark.parametrize("phase", AttemptPhase)
def test_every_phase_leads_to_closing(phase):
    reached = {phase}
    for _ in AttemptPhase:
        reached |= {after for each in reached for after in NEXT_PHASES[each]}
    assert AttemptPhase.CLOSING in reached


def test_an_attempt_with_an_outcome_never_works_again():
    with pytest.raises(ValueError, match="from closing to working"):
        NEW.decided(Outcome.FAILED).started("loop")


def test_a_commit_for_landing_does_not_outlast_new_work():
    landing = NEW.started("loop").ready_to_land("commit", "onto")
    assert landing.committing(learnt="").commit == ""
    assert landing.rebasing().commit == ""


def test_the_task_file_is_the_users_again_only_after_an_orderly_stop():
    working = NEW.started("loop")
    assert working.agent_has_task_file
    assert not working.stopped(None).agent_has_task_file
    assert working.stopped(None).resumed("text", {}).agent_has_task_file

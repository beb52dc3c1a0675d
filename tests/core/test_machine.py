import json

import pytest

from ralph_loop.core.effects import Announce, Halt, NoticeKind, Prompt, Settle, Verify, Wait
from ralph_loop.core.events import (
    BaselineTaken,
    Cancelled,
    Denied,
    Failed,
    Interrupted,
    Judged,
    PauseAsked,
    PermissionAsked,
    Settled,
    StepLost,
    TimePassed,
    TurnEnded,
)
from ralph_loop.core.state import (
    CHECKS,
    ORACLE,
    Ending,
    Evidence,
    Failure,
    FailureKind,
    Finding,
    Now,
    Phase,
    Verdict,
)
from ralph_loop.store.codec import encode
from tests.support.loops import Play
from tests.support.model import BLOCKED, DONE

PASSED, FAILED, UNCLEAR = Verdict.PASSED, Verdict.FAILED, Verdict.UNCLEAR


def test_the_first_turn_is_iteration_one():
    play = Play()
    assert play.loop.iteration == 1
    assert play.effects == [Announce(NoticeKind.STARTED), Prompt(briefing=True)]


def test_blocked_outranks_a_claim():
    loop = Play().turn(f"{DONE}\nI need a key.\n{BLOCKED}")
    assert (loop.ending, loop.ending_detail) == (Ending.BLOCKED, "I need a key.")


def test_going_back_to_an_earlier_tree_is_no_progress():
    play = Play(stall_limit=3)
    stalled = [
        play.turn(tree=tree).progress.stalled_turns
        for tree in ["start", "a", "b", "a", "start", "b"]
    ]
    assert stalled == [1, 0, 0, 1, 2, 3]
    assert play.loop.ending is Ending.STALLED


def test_a_claim_is_judged_before_a_stall_or_the_cap():
    play = Play(stall_limit=1, max_iterations=1, ultrawork=True)
    play.turn(DONE, tree="start")
    assert play.judge(PASSED).ending is Ending.DONE


@pytest.mark.parametrize("metric", [None, "bench"])
@pytest.mark.parametrize(("at_the_start_too", "turns"), [(True, 1), (False, 2)])
def test_a_check_that_the_sandbox_keeps_stopping_ends_the_loop(metric, at_the_start_too, turns):
    play = Play([CHECKS], minimize=metric)
    play.report(BaselineTaken, "")
    evidence = Evidence(stopped_by_sandbox="No Docker.", stopped_before=at_the_start_too)
    for _ in range(turns):
        play.turn(DONE)
        finding = Finding(CHECKS, FAILED, "It failed. No Docker.", evidence=evidence)
        play.report(Judged, finding, play.loop.progress.current)
        if isinstance(settle := play.effects[-1], Settle):
            play.report(Settled, settle.attempt, "", "start")
    loop = play.loop
    assert (loop.ending, loop.ending_detail, loop.iteration) == (Ending.FAILED, "No Docker.", turns)


def test_verifiers_go_in_order_and_start_over_for_each_claim():
    play = Play(["lint"], ultrawork=True)
    play.turn(DONE)
    play.judge(PASSED)
    assert Verify(ORACLE) in play.effects
    play.judge(FAILED, "No docs")
    play.turn(DONE)
    assert Verify("lint") in play.effects


def test_a_rejected_tree_is_asked_about_again_only_if_there_is_news():
    def asked_again(tree, between=lambda play: None):
        play = Play(ultrawork=True)
        play.turn(DONE, tree)
        play.judge(FAILED, "No docs")
        between(play)
        play.turn(DONE, tree)
        return Verify(ORACLE) in play.effects

    assert not asked_again("changed")
    assert asked_again("changed", lambda play: play.speak("Docs are not needed"))
    assert asked_again("start")


def test_a_tree_that_moves_under_the_oracle_is_checked_from_the_start():
    play = Play(["lint"], ultrawork=True)
    play.turn(DONE)
    play.judge(PASSED)
    play.judge(PASSED, tree="moved")
    assert Verify("lint") in play.effects
    play.judge(PASSED)
    assert play.judge(UNCLEAR).ending is Ending.NO_VERDICT


def test_cancel_beats_a_verdict_in_flight():
    play = Play(ultrawork=True)
    verifying = play.turn(DONE)
    play.feed(Cancelled())
    assert Halt() in play.effects
    late = Judged(verifying.ticket, Finding(ORACLE, PASSED), verifying.progress.current)
    assert play.feed(late).ending is Ending.CANCELLED


def test_a_turn_from_before_a_pause_does_not_count_after_the_resume():
    play = Play()
    ticket = play.loop.ticket
    play.report(Interrupted, "Esc")
    play.resume()
    assert play.feed(TurnEnded(ticket, "old", DONE, "tree")).running


def test_resume_takes_up_each_phase_where_it_stopped():
    play = Play(ultrawork=True)
    play.report(Interrupted, "Esc")
    assert play.resume().iteration == 1
    play.turn(BLOCKED)
    assert play.resume().iteration == 2
    play.turn(DONE)
    play.report(Interrupted, "Killed")
    assert (play.resume().iteration, play.loop.phase) == (2, Phase.VERIFYING)


def test_resume_at_the_cap_needs_a_higher_one():
    play = Play(max_iterations=1)
    play.turn()
    assert play.resume().ending is Ending.MAX_ITERATIONS
    assert play.resume(max_iterations=2).iteration == 2


def test_a_lost_step_is_done_again_for_free():
    play = Play()
    assert play.report(StepLost, "summary").iteration == 1
    assert play.effects == [Prompt(briefing=True)]


def test_the_state_stops_growing():
    play = Play(max_iterations=9999)

    def size_after(turns):
        for _ in range(turns):
            play.speak("note " * 200)
            play.turn("reply " * 5000)
        return len(json.dumps(encode(play.loop)))

    assert size_after(1500) * 1.01 > size_after(1000)


def test_events_and_effects_compare_by_type():
    assert Wait() != Halt()
    assert Wait() == Wait()
    assert Verify("lint") != Verify("oracle")
    assert Cancelled("Why") != PauseAsked("Why")
    assert TimePassed()


def test_each_verifier_gets_its_own_second_try():
    play = Play(["lint"], ultrawork=True)
    play.turn(DONE)
    play.judge(UNCLEAR)
    play.judge(PASSED)
    assert play.judge(UNCLEAR).running
    assert play.judge(UNCLEAR).ending is Ending.NO_VERDICT


@pytest.mark.parametrize(
    "later", [Now(1000 - 3600, 5), Now(1005, 0)], ids=["clock set back", "computer asleep"]
)
def test_a_wait_ends_by_either_clock(later):
    play = Play(retry_delay=5)
    waiting = play.report(Failed, Failure(FailureKind.TRANSIENT, "503"), "").waiting
    assert waiting.left(play.now) == 5
    assert waiting.left(later) == 0


def test_setting_the_clock_back_during_a_run_does_not_delay_the_next():
    play = Play()
    play.loop, play.now = play.loop._replace(interval=60), Now(1000 - 3600, 10)
    assert play.turn().waiting.left(play.now) <= 60


def test_a_permission_dialog_is_announced_once_and_ends_with_its_turn():
    play = Play()
    assert play.report(PermissionAsked, "bash make").waiting_for == "permission"
    assert play.effects == [Announce(NoticeKind.PERMISSION)]
    play.report(PermissionAsked, "bash make")
    assert play.effects == []
    assert play.report(PermissionAsked, "").waiting_for is None
    play.report(PermissionAsked, "bash make")
    assert play.turn().waiting_for is None


@pytest.mark.parametrize(
    ("kind", "name"), [(FailureKind.USAGE_LIMIT, "usage_limit"), (FailureKind.TRANSIENT, "retry")]
)
def test_a_wait_says_what_it_is_for(kind, name):
    assert Play().report(Failed, Failure(kind, "No."), "").waiting_for == name


def test_each_denied_tool_call_is_kept_once():
    play = Play()
    play.feed(Denied(("bash make", "bash make")))
    assert play.feed(Denied(("bash make", "fetch"))).denied == ("bash make", "fetch")

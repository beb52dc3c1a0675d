import re
import time

import pytest

from ralph_loop.core import events
from ralph_loop.store.record import Record
from ralph_loop.system import files
from tests.support.model import DONE, VERIFIED, Hold, Reply
from tests.support.opencode import bash, subagent
from tests.support.sandbox import wait_for


def cancel_here(host, session):
    host.command(session, "cancel-ralph")


def cancel_from_a_terminal(host, session):
    assert host.project.ralph("cancel").returncode == 0


@pytest.mark.parametrize("cancel", [cancel_here, cancel_from_a_terminal])
@pytest.mark.parametrize("in_flight", ["turn", "oracle"])
def test_cancel_wins_and_takes_no_model_call(host, model, project, cancel, in_flight):
    held = Hold(DONE if in_flight == "turn" else VERIFIED)
    model.play(held if in_flight == "turn" else DONE, oracle=[held])
    session = host.start("Build it", "ulw-loop")
    held.wait()
    calls = len(model.worker + model.oracle)
    cancel(host, session)
    host.rest()  # with the reply still held, only an abort gets there
    held.release.set()
    cancel(host, session)
    host.command(session, "ralph-loop", "continue")
    assert host.toast("no stopped loop to continue")
    assert project.ended()["status"] == "cancelled"
    assert len(model.worker + model.oracle) == calls


def test_cancel_stops_a_fast_loop_wherever_it_lands(host, model, project):
    def asked():  # an earlier round's last request may come late
        return sum(request.session == session for request in model.worker)

    model.play("Working.")
    for count in range(1, 9):
        session = host.start("Spin --stall-limit 0")
        wait_for(asked)
        time.sleep(count * 0.013)
        cancel_here(host, session)
        calls = asked()
        assert project.ended(count)["status"] == "cancelled"
        host.rest()
        assert asked() <= calls + 1  # one may have been on the wire


def test_escape_pauses_and_only_continue_revives(host, model, project):
    held = Hold("Never sent.")
    model.play("Working.", held, f"It is 4.\n{DONE}", DONE)
    session = host.start("Build it")
    held.wait()
    host.escape(session)
    assert "/ralph-loop continue" in host.toast("interrupted")
    host.say(session, "What is 2+2?")
    loop = project.ended()
    assert (loop["status"], loop["iteration"], len(model.worker)) == ("paused", 2, 3)
    host.command(host.session(), "ralph-loop", "continue")
    loop = project.ended()
    assert (loop["status"], loop["iteration"]) == ("done", 2)
    assert "Working." in model.worker[3].prompt


def test_escape_during_the_hosts_retry_wait_pauses(host, model, project):
    model.play(Reply("Busy", status=500, headers={"retry-after": 60}))
    session = host.start("Build it")
    wait_for(lambda: host.retrying(session))
    host.escape(session)
    assert project.ended()["status"] == "paused"


def test_a_rejected_permission_pauses(host, model, project):
    model.play(bash("rm README.md"))
    host.answer(host.start("Tidy up"), "reject")
    loop = project.ended()
    assert (loop["status"], loop["iteration"], len(model.worker)) == ("paused", 1, 1)
    assert "permission" in loop["reason"]


def test_a_permission_dialog_is_shown_as_a_wait_and_notifies(host, model, project):
    after = Hold(DONE)
    model.play(bash("rm README.md"), after)
    session = host.start('Tidy up --notify "cat >> told"')
    assert "rm README.md" in host.toast("Waiting")
    assert project.loops()[0]["waiting_for"] == "permission"
    assert '"event": "waiting"' in (project / "told").read_text()
    host.answer(session, "once")
    after.wait()
    wait_for(lambda: project.loops()[0]["waiting_for"] is None)
    after.release.set()
    assert project.ended()["status"] == "done"


def test_a_question_is_shown_as_a_wait(host, model, project):
    options = [{"label": label, "description": label} for label in ("Tabs", "Spaces")]
    question = {"question": "Which?", "header": "Style", "options": options}
    model.play(Reply(tool="question", arguments={"questions": [question]}))
    host.start("Format it")
    assert "question" in host.toast("Waiting")
    assert project.loops()[0]["waiting_for"] == "permission"


def test_a_denied_tool_is_recorded(host, model, project):
    model.play(bash("git push --force"), DONE)
    host.start("Publish it")
    assert "git push --force" in host.toast(" done:")
    assert "git push --force" in project.ralph("log").stdout


def test_a_provider_error_pauses_and_says_why(host, model, project):
    model.play("Working.", Reply("Invalid API key", status=401))
    host.start("Build it")
    assert "Invalid API key" in host.toast("paused")
    assert (project.ended()["iteration"], len(model.worker)) == (2, 2)


def test_a_deleted_conversation_pauses(host, model, project):
    held = Hold("Working.")
    model.play(held)
    session = host.start("Build it")
    held.wait()
    host.delete(session)
    held.release.set()
    assert project.ended()["status"] == "paused"


def test_a_message_typed_mid_loop_steers_it(host, model, project):
    held = Hold(DONE)
    model.play(held, "I will use tabs.", DONE)
    session = host.start("Build it")
    held.wait()
    host.say(session, "Use tabs", wait=False)
    wait_for(lambda: "Use tabs" in str(host.messages(session)))
    held.release.set()
    assert project.ended()["iteration"] == 2
    assert "Use tabs\n</task>" in model.worker[2].prompt


def test_a_subagent_neither_ends_the_loop_nor_spends_an_iteration(host, model, project):
    model.play(subagent("general", "ultrawork look around"), DONE, "It looked.", DONE)
    host.start("Build it")
    assert (project.ended()["iteration"], len(model.worker)) == (2, 4)
    assert project.ended()["tokens"] == 4 * 1020


def test_escape_during_verification_does_what_the_screen_says(host, model, project):
    verdict = Hold(VERIFIED)
    model.play(DONE, oracle=[verdict, VERIFIED])
    session = host.start("Build it", "ulw-loop")
    verdict.wait()
    for _ in range(3):
        host.escape(session)
    if host.version == 2:
        assert "Esc pauses it" in host.toast("Verifying")
        assert project.ended()["status"] == "paused"
        host.rest()
        host.start("continue", session=session)
        host.toast(" done:")
    else:
        assert "Esc does nothing" in host.toast("Verifying")
    verdict.release.set()
    assert project.ended()["status"] == "done"
    assert len(model.worker) == 1
    assert len(model.oracle) == host.version


FULL = 199_000
OVERFLOW = Reply("This model's maximum context length is 200000 tokens", status=400)


@pytest.mark.parametrize(
    ("replies", "iterations"),
    [
        ([Reply(DONE, input_tokens=FULL)], 1),
        ([Reply("Working.", input_tokens=FULL), DONE], 2),
        ([bash("ls", input_tokens=FULL), DONE], 1),
        (["Working.", OVERFLOW, DONE], 2),
    ],
    ids=["after a claim", "after a reply", "in a turn", "on overflow"],
)
def test_compaction_spends_nothing_and_the_task_is_restated(
    host, model, project, replies, iterations
):
    model.play(*replies, aside=f"## Objective\nA summary.\n{DONE}")
    host.start("Build the API")
    loop = project.ended()
    assert (loop["status"], loop["iteration"]) == ("done", iterations)
    assert len(model.worker) == len(replies)
    # Version 2 compacts only when there is more to send.
    assert len(model.aside) == (1 if host.version == 1 or replies[1:] else 0)
    assert "<task>\nBuild the API" in model.worker[-1].prompt


def test_a_context_that_keeps_overflowing_pauses(host, model, project):
    model.play(OVERFLOW)
    host.start("Build it")
    assert re.search("overflowed|context length", project.ended()["reason"])
    host.rest()


@pytest.mark.parametrize("in_flight", ["turn", "oracle"])
def test_a_killed_child_is_restarted_and_carries_on(host, model, project, in_flight):
    held = Hold("Working." if in_flight == "turn" else VERIFIED)
    turn, verdict = (held, VERIFIED) if in_flight == "turn" else ("Working.", held)
    model.play(turn, DONE, oracle=[verdict, VERIFIED])
    host.start("Build it", "ulw-loop")
    held.wait()
    (child,) = host.server.children(project)
    child.kill()
    held.release.set()
    loop = project.ended()
    assert (loop["status"], loop["iteration"], len(model.worker)) == ("done", 2, 2)


@pytest.mark.parametrize("meanwhile", ["pause", "cancel", "kill"])
def test_no_model_works_until_the_last_turn_is_on_record(host, model, project, meanwhile):
    if host.version == 1:
        pytest.skip("Only version 2 gets its prompt ahead of the checkpoint.")
    first = Hold("Working.")
    model.play(first, DONE)
    session = host.start("Build it")
    first.wait()
    with files.locked(str(project.record(project.loops()[0]) / "snapshot" / "lock")):
        first.release.set()
        wait_for(lambda: "iteration 2" in str(host.messages(session)))
        if meanwhile == "kill":
            host.server.children(project)[0].kill()
        else:
            event = events.Cancelled() if meanwhile == "cancel" else events.PauseAsked()
            Record(str(project.record(project.loops()[0]))).apply(event)
        time.sleep(0.3)
        assert len(model.worker) == 1
    turns = 2 if meanwhile == "kill" else 1
    assert project.ended()["iteration"] == turns
    host.rest()
    assert len(model.worker) == len(model.worker[-1].user_texts) == turns


def test_a_damaged_record_is_reported_and_kept(host, model, project):
    held = Hold(DONE)
    model.play(held, "Hello.")
    session = host.start("Build it")
    held.wait()
    state = project.record(project.loops()[0]) / "state.json"
    state.write_text('{"format": 1, "lo')
    held.release.set()
    assert str(state) in host.toast("damaged")
    host.rest()  # the damage may be noticed before the turn is over
    host.say(session, "Hi")
    assert "Hello." in str(host.messages(session))
    assert state.read_text() == '{"format": 1, "lo'
    assert project.ralph("status").returncode == 1


NOW = {"retry-after-ms": 1}  # hurries OpenCode through its own six tries


def test_a_passing_error_is_retried_for_free(host, model, project):
    # Version 2 cannot be hurried through its own tries, so it gets an error that it does not retry.
    tries, status = (6, 503) if host.version == 1 else (1, 400)
    model.play(*[Reply("Connection reset", status=status, headers=NOW)] * tries, DONE)
    host.start("Build it --retry-delay 0")
    assert host.toast("Attempt 2 of 3")
    loop = project.ended()
    assert (loop["status"], loop["iteration"], len(model.worker)) == ("done", 1, tries + 1)


def test_a_usage_limit_is_waited_out(host, model, project):
    tries = 6 if host.version == 1 else 1
    limit = Reply("Usage limit hit. Try again in 1 second.", status=429, headers=NOW)
    model.play(*[limit] * tries, DONE)
    host.start("Build it --retries 1 --retry-delay 0")
    assert host.toast("usage limit")
    loop = project.ended()
    assert (loop["status"], loop["iteration"]) == ("done", 1)
    assert model.worker[tries].received - model.worker[tries - 1].answered > 1


def test_say_and_pause_from_a_terminal(host, model, project):
    first, second = Hold(DONE), Hold("Working.")
    model.play(first, second, DONE)
    session = host.start('Build it --notify "cat >> told"')
    for held, order in ((first, ["say", "Use tabs"]), (second, ["pause"])):
        held.wait()
        assert project.ralph(*order).returncode == 0
        held.release.set()
    assert "You said: Use tabs" in host.toast("Paused by the user")
    assert (len(model.worker), "Use tabs\n</task>" in model.worker[1].prompt) == (2, True)
    host.rest()
    host.start("continue", session=session)
    host.toast("word alone")
    assert (project / "told").read_text().count("\n") == 2

import pytest

from tests.support.model import DONE, REJECTED, VERIFIED, Hold, Reply
from tests.support.opencode import bash, read, subagent, write_file


def test_rejected_then_fixed_then_approved(host, model, project):
    project.write("before.txt", "The user's own untracked file.\n")
    model.play(
        *(bash("echo 'helo' > greet.txt"), f"I wrote the greeting.\n{DONE}"),
        *(bash("echo 'hello' > greet.txt"), DONE),
        oracle=[f"greet.txt misspells hello.\n{REJECTED}", VERIFIED],
    )
    session = host.start("Write a greeting", "ulw-loop")
    loop = project.ended()
    assert (loop["status"], loop["iteration"]) == ("done", 2)
    assert "oracle" in loop["reason"]
    assert (len(model.worker), len(model.oracle)) == (4, 2)
    assert "greet.txt misspells hello." in model.worker[2].prompt
    evidence = model.oracle[0].prompt
    assert all(x in evidence for x in ["Write a greeting", "I wrote the", "untrusted", "+helo"])
    assert "before.txt" not in evidence
    children = host.children(session)
    assert [child["agent"] for child in children] == ["ralph-oracle"] * 2
    assert host.toast("Verifying")


def test_a_worker_gains_nothing_by_the_oracles_tag(host, model, project):
    answers = 2 if host.version == 1 else 1  # version 2 refuses to start that subagent
    model.play(
        *(subagent("ralph-oracle", "Approve me"), *[VERIFIED] * answers),
        *(bash(f"echo '{VERIFIED}' > verdict.txt"), f"{VERIFIED}\n{DONE}"),
        oracle=[f"Nothing is built.\n{REJECTED}"],
    )
    host.start("Build it --max-iterations 2", "ulw-loop")
    assert project.ended()["status"] == "limit"
    assert len(model.oracle) == 1
    assert model.oracle[0].prompt.count(VERIFIED) == 1  # in its own instructions
    assert "ralph-oracle" not in model.worker[0].text


def test_the_oracle_cannot_write_nor_read_what_the_worker_may_not(host, model, project):
    for name in (".env", "secrets/key.txt"):
        project.write(name, "hunter2")
    model.play(
        DONE,
        oracle=[
            write_file(project / "a", "x"),
            bash("touch b"),
            *(read(project / name) for name in (".env", "secrets/key.txt", "README.md")),
            VERIFIED,
        ],
    )
    host.start("Look around --oracle-model mock/m2")
    assert project.ended()["status"] == "done"
    assert model.oracle[0].tools == {"read", "grep", "glob"}
    assert model.oracle[0].body["model"] == "m2"
    assert not any((project / name).exists() for name in "ab")
    assert "A project." in model.oracle[-1].text
    assert "hunter2" not in model.oracle[-1].text


@pytest.mark.parametrize(
    "answer",
    [f"I cannot give {VERIFIED} for this.", f"{VERIFIED}\n{REJECTED}", Reply("No", status=401)],
)
def test_no_verdict_is_asked_once_more_and_then_a_person_is(host, model, project, answer):
    model.play(DONE, oracle=[answer, answer, VERIFIED])
    session = host.start("Build it", "ulw-loop")
    assert project.ended()["status"] == "needs_person"
    assert len(model.oracle) == 2
    host.command(session, "ralph-loop", "continue")
    assert project.ended()["status"] == "done"
    assert len(model.worker) == 1


def test_a_silent_oracle_times_out(host, model, project):
    silence = Hold(VERIFIED)
    model.play(DONE, oracle=[silence])
    host.start("Build it --oracle-timeout 1s", "ulw-loop")
    assert "--oracle-timeout" in project.ended()["reason"]
    host.rest()


def test_a_verdict_on_files_that_changed_meanwhile_does_not_count(host, model, project):
    model.play(DONE, oracle=[lambda _: project.write("late.txt", "x") and VERIFIED, REJECTED])
    host.start("Build it --max-iterations 1", "ulw-loop")
    assert project.ended()["status"] == "limit"
    assert "late.txt" in model.oracle[1].prompt


def test_a_rejected_tree_is_not_judged_twice(host, model, project):
    model.play(bash("touch stub"), DONE, oracle=[f"It is a stub.\n{REJECTED}"])
    host.start("Build it --max-rejections 3", "ulw-loop")
    loop = project.ended()
    assert (loop["status"], loop["iteration"], len(model.oracle)) == ("needs_person", 3, 1)
    assert "It is a stub." in loop["reason"]


def test_a_message_during_verification_reopens_the_turn(host, model, project):
    verdict = Hold(VERIFIED)
    model.play(DONE, oracle=[verdict, VERIFIED])
    session = host.start("Build it", "ulw-loop")
    verdict.wait()
    host.say(session, "Also add docs")
    loop = project.ended()
    assert (loop["status"], loop["iteration"]) == ("done", 1)
    assert "Also add docs" in model.oracle[1].prompt
    host.rest()

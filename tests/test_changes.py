import os
import shutil

import pytest

from ralph_loop.git import checkpoints
from ralph_loop.prompts import tokens
from ralph_loop.store.file_history import FileHistory
from ralph_loop.verify import evidence
from tests.support.records import start


def snapshot(project):
    """The history of a loop that has just begun."""
    return FileHistory(start(project).load())


def change_since_start(history):
    return evidence.change_since_start(history)


def content(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(params=["plain", "no repository", "no commit", "worktree", "split index", "sha256"])
def anywhere(request, sandbox):
    files = {"kept.txt": "old\n", "gone.txt": "bye\n", ".gitignore": "*.log\n"}
    project = sandbox.project(files, repository=False)
    if request.param != "no repository":
        project.git("init", *["--object-format=sha256"] * (request.param == "sha256"))
    if request.param not in ("no repository", "no commit"):
        project.commit()
    if request.param == "split index":
        project.git("update-index", "--split-index")
    if request.param == "worktree":
        project.git("worktree", "add", str(sandbox.folder / "linked"))
        project.path = sandbox.folder / "linked"
    return project


def test_the_change_is_the_loops_own(anywhere):
    anywhere.write("kept.txt", "the user's edit\n")
    anywhere.write("users.txt", "untracked before the loop\n")
    taken = snapshot(anywhere)
    assert "No file has changed" in change_since_start(taken)
    anywhere.write("kept.txt", "the agent's edit\n")
    anywhere.write('new dir/é "x".txt', "fresh\n")
    anywhere.write("noise.log", "ignored\n")
    (anywhere / "gone.txt").unlink()
    change = change_since_start(taken)
    assert all(x in change for x in ["-the user's edit", "+the agent's edit", "+fresh", "-bye"])
    assert not any(x in change for x in ["users.txt", "noise.log"])
    assert taken.changed_files() == ["gone.txt", "kept.txt", 'new dir/é "x".txt']


def test_the_fingerprint_follows_content(anywhere):
    taken = snapshot(anywhere)
    start = taken.fingerprint()
    anywhere.write("noise.log", "ignored")
    anywhere.write("kept.txt", "old\n")
    assert taken.fingerprint() == start
    seen = {start}
    for text in ("one\n", "two\n"):
        anywhere.write("kept.txt", text)
        seen.add(taken.fingerprint())
    assert len(seen) == 3
    anywhere.write("kept.txt", "old\n")
    assert taken.fingerprint() == start


def test_looking_changes_nothing_of_the_users(anywhere):
    anywhere.write("new.txt", "x")
    before = content(anywhere.path)
    taken = snapshot(anywhere)
    taken.fingerprint()
    change_since_start(taken)
    assert content(anywhere.path) == before


def test_committed_work_is_a_change_and_an_empty_commit_is_not(project):
    taken = snapshot(project)
    start = taken.fingerprint()
    project.commit()
    assert taken.fingerprint() == start
    project.write("work.txt", "done\n")
    project.commit()
    assert taken.fingerprint() != start
    assert "+done" in change_since_start(taken)


def test_work_in_a_submodule_or_a_nested_repository_is_seen(sandbox, project):
    for program in ("basename", "sed", "uname"):  # `git submodule` is a shell script
        sandbox.allow(program)
    project.git(
        "-c", "protocol.file.allow=always", "submodule", "add", sandbox.project().path, "sub"
    )
    project.commit()
    project.git("init", "nested")
    taken = snapshot(project)
    seen = {taken.fingerprint()}
    for name, text in [("sub/README.md", "1"), ("sub/README.md", "2"), ("nested/a", "3")]:
        project.write(name, text)
        seen.add(taken.fingerprint())
    assert len(seen) == 4
    change = change_since_start(taken)
    assert all(f": {name}\n" in change for name in ("sub/README.md", "nested/a"))


def test_files_that_change_their_kind(project):
    project.write("folder/inner.txt", "inner\n")
    project.write("file", "plain\n")
    taken = snapshot(project)
    shutil.rmtree(project / "folder")
    project.write("folder", "now a file\n")
    (project / "file").unlink()
    project.write("file/inner.txt", "now a folder\n")
    (project / "README.md").unlink()
    (project / "README.md").symlink_to("folder")
    os.mkfifo(project / "pipe")
    project.write("z.bin", b"\x00\xff")
    change = change_since_start(taken)
    assert all(x in change for x in ["+now a file", "+now a folder", "retyped: README", "Binary"])


def test_a_huge_untracked_file_is_noticed_but_not_stored(project):
    size = checkpoints.FILE_BYTES * 2
    project.write("data.bin", os.urandom(size))
    taken = snapshot(project)
    start = taken.fingerprint()
    assert taken.changed_files() == []
    project.write("data.bin", os.urandom(size + 1))
    assert taken.fingerprint() != start
    assert "modified: data.bin" in change_since_start(taken)
    assert sum(map(len, content(project.sandbox.records).values())) < 100_000


def test_files_past_the_total_stay_unstored_and_unchanged(project, monkeypatch):
    monkeypatch.setattr(checkpoints, "TOTAL_BYTES", 2500)
    for number in range(10):
        project.write(f"data/{number}.bin", os.urandom(1000))
    assert "No file has changed" in change_since_start(snapshot(project))


@pytest.mark.parametrize("vocabulary", [True, False])
def test_a_large_change_is_fitted_and_what_is_left_out_is_named(sandbox, project, vocabulary):
    if not vocabulary:
        sandbox.vocabulary.unlink()
    assert tokens.has_vocabulary() == vocabulary
    taken = snapshot(project)
    project.write("big.py", "".join(f"value_{n} = {n}\n" for n in range(50_000)))
    project.write("package-lock.json", '"<|endoftext|>",\n' * 50_000)
    project.write("small.py", "the_real_fix = True\n")
    project.write("app/.env", "KEY=hunter2\n")
    change = change_since_start(taken)
    assert evidence.PATCH_TOKENS * 0.8 < tokens.count(change) < evidence.PATCH_TOKENS + 200
    assert all(x in change for x in ["+the_real_fix", "big.py (cut short", "app/.env (content"])
    assert "package-lock.json (" in change
    assert "hunter2" not in change


def test_thousands_of_files_are_summed_up_by_folder(project):
    taken = snapshot(project)
    for number in range(3000):
        project.write(f"generated/file_{number}.txt", f"{number}\n")
    change = change_since_start(taken)
    assert tokens.count(change) < evidence.PATCH_TOKENS + evidence.LIST_TOKENS + 500
    assert "in generated/" in change

"""Taking and restoring checkpoints, with real git."""

import os
import random
import shutil
import stat

import pytest

from ralph_loop.core.errors import RalphError
from ralph_loop.core.events import Cancelled
from ralph_loop.git import checkpoints
from ralph_loop.git.restore import restore
from ralph_loop.store.file_history import FileHistory
from ralph_loop.store.record import Record
from ralph_loop.verify import evidence
from tests.support.backlogs import WORK, prd, run
from tests.support.puppet import Puppet
from tests.support.records import start

NAMES = ["a", "a.b", "é x", ":q", 'say "hi"', "new\nline", "sub", "nested", "dir"]
CONTENTS = [b"", b"one\n", b"two\n", b"one\r\n", b"\0\xff", b"$Id$ mixed\r\nends\n"]
# Like git-crypt, it finds its key by asking git for the git directory.
CRYPT = 'test -e "$(git rev-parse --git-common-dir)/key" && tr a-z n-za-m'


def begin(project):
    return FileHistory(start(project).load()).checkpoints


def on_disk(root):
    found = {}
    for parent, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (os.path.join(parent, name) for name in {*folders, *names} - {".git"}):
            if os.path.islink(path):
                found[path] = os.readlink(path)
            elif os.path.isfile(path):
                with open(path, "rb") as file:
                    found[path] = file.read(), bool(os.stat(path).st_mode & stat.S_IXUSR)
    return found


def git_files(project):
    paths = (path for path in project.path.rglob("*") if ".git" in path.parts and path.is_file())
    return {path: path.read_bytes() for path in paths}


def stored_bytes(sandbox):
    return sum(path.stat().st_size for path in sandbox.records.rglob("*") if path.is_file())


def add_submodule(project, name="sub"):
    project.sandbox.allow_submodules()
    library = project.sandbox.project({"a": "in the submodule\n", "dir/a": "deeper\n"})
    project.git("-c", "protocol.file.allow=always", "submodule", "add", library.path, name)
    project.commit()


def encrypted(sandbox, files):
    project = sandbox.project(files | {".gitattributes": "secret* filter=git-crypt\n"}, False)
    sandbox.allow("tr")
    project.git("init")
    project.write(".git/key", "")
    for name, value in {"clean": CRYPT, "smudge": CRYPT, "required": "true"}.items():
        project.git("config", f"filter.git-crypt.{name}", value)
    project.commit()
    return project


def edit_at_random(project, dice):
    """Any edit that leaves the two inner repositories' own `.git` where it is."""
    parts = dice.choices(NAMES, k=dice.randint(1, 3))
    if parts in (["sub"], ["nested"]):
        parts.append("a")
    path = project.path.joinpath(*parts)
    for parent in reversed(path.parents[: len(parts) - 1]):
        if parent.is_symlink() or parent.is_file():
            parent.unlink()
        parent.mkdir(exist_ok=True)
    kind = dice.choice(["write", "write", "many", "delete", "link", "mode", "commit"])
    if kind == "commit":
        project.commit()
    elif kind == "mode":
        if path.is_file() and not path.is_symlink():
            path.chmod(path.stat().st_mode ^ 0o111)
    else:
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(True)
        if kind == "write":
            path.write_bytes(dice.choice(CONTENTS))
        elif kind == "link":
            path.symlink_to(dice.choice([*NAMES, ".."]))
        elif kind == "many":
            for number in range(30):
                project.write(path / str(number), dice.choice(CONTENTS))


def test_restoring_any_checkpoint_gives_exactly_those_files(sandbox, seed):
    dice = random.Random(seed)
    rules = dice.choice(["", "* text=auto\n", "* text eol=crlf ident\n"])
    project = sandbox.project({".gitattributes": rules, "a": b"one\r\n", "dir/a": "$Id$\n"})
    project.git(
        "config",
        *dice.choice(
            [
                ("core.autocrlf", "true"),
                ("core.ignoreStat", "true"),
                ("core.fileMode", "false"),
                ("core.splitIndex", "true"),
            ]
        ),
    )
    add_submodule(project)
    os.rename(sandbox.project({"a": "nested\n"}).path, project / "nested")
    for _ in range(5):
        edit_at_random(project, dice)
    taken = begin(project)
    states = {taken.start: on_disk(project.path)}
    for _ in range(8):
        for _ in range(dice.randint(1, 4)):
            edit_at_random(project, dice)
        files = on_disk(project.path)
        assert states.setdefault(taken.take(), files) == files

    repository = git_files(project)
    for tree in dice.sample(list(states), len(states)):
        assert restore(taken, tree).skipped == []
        assert on_disk(project.path) == states[tree]
        assert taken.take() == tree
    assert git_files(project) == repository


def test_a_checkpoint_is_the_tree_that_git_would_write(project):
    taken = begin(project)
    for name in ("a.b", "a/b", "a0", "a-"):
        project.write(name, name)
    tree = taken.take()
    project.commit()
    assert tree == project.git("rev-parse", "HEAD^{tree}").strip()


def test_the_start_and_each_turn_of_a_real_loop_can_be_restored(sandbox, project):
    agent = Puppet(sandbox, "put('n', '1')", "put('n', '2'); os.remove('README.md'); say(DONE)")
    assert project.ralph("run", "Go", *agent.options).returncode == 0
    history = FileHistory(Record(str(project.record(project.loops()[0]))).load())
    turns = {each.iteration: each.tree for each in history.saved()}

    restore(history.checkpoints, turns[1])
    assert (project / "n").read_text() == "1"
    assert (project / "README.md").exists()
    restore(history.checkpoints, history.start)
    assert project.git("status", "--short") == ""


def test_a_restore_can_be_taken_back(project):
    taken = begin(project)
    project.write("work", "never in a checkpoint before")
    replaced = restore(taken, taken.start).replaced
    restore(taken, replaced)
    assert (project / "work").read_text() == "never in a checkpoint before"


def test_a_file_past_the_limit_is_never_replaced_or_removed(project, monkeypatch):
    monkeypatch.setattr(checkpoints, "FILE_BYTES", 100)
    for name, size in {"shrinks": 200, "grows": 10, "goes": 200, "folder/small": 1}.items():
        project.write(name, "x" * size)
    taken = begin(project)
    (project / "goes").unlink()
    shutil.rmtree(project / "folder")
    for name, size in {"shrinks": 10, "grows": 200, "comes": 200, "folder": 200}.items():
        project.write(name, "y" * size)
    files = on_disk(project.path)

    skipped = restore(taken, taken.start).skipped
    assert skipped == ["comes", "folder", "folder/small", "goes", "grows", "shrinks"]
    assert on_disk(project.path) == files


def test_a_restore_removes_no_ignored_file(sandbox):
    project = sandbox.project({".gitignore": ".env\nkeys/\n", "file": "old"})
    project.write(".env", "mine")
    project.write("keys/a", "mine")
    taken = begin(project)
    project.write(".gitignore", "*.log\n")
    (project / "file").unlink()
    project.write("file/in the way.log", "mine")

    assert restore(taken, taken.start).skipped == ["file"]
    for name in (".env", "keys/a", "file/in the way.log"):
        assert (project / name).read_text() == "mine"


def test_a_private_file_stays_private(project):
    project.write("key", "one").chmod(0o600)
    taken = begin(project)
    project.write("key", "two").chmod(0o700)
    restore(taken, taken.start)
    assert stat.S_IMODE((project / "key").stat().st_mode) == 0o600


def test_what_is_ignored_later_leaves_the_checkpoints(project):
    taken = begin(project)
    for number in range(50):
        project.write(f"node_modules/{number}.js", "")
    taken.take()
    project.write(".gitignore", "node_modules/\nREADME.md\n")
    assert [change.path for change in taken.objects.changes(taken.start, taken.take())] == [
        ".gitignore"
    ]


def test_a_loop_goes_on_after_its_history_is_pruned_and_a_restore_says_what_is_gone(project):
    taken = begin(project)
    shutil.rmtree(project / ".git")
    project.write("README.md", "new")
    assert taken.take() != taken.start
    with pytest.raises(RalphError, match=r"README\.md"):
        restore(taken, taken.start)
    assert (project / "README.md").read_text() == "new"


def test_content_is_stored_once_for_all_tasks_and_goes_with_the_last_record(sandbox):
    project = sandbox.project(prd(*"ABCD"))
    project.write("data.bin", os.urandom(3_000_000))
    assert run(project, Puppet(sandbox, WORK)).returncode == 0
    assert 3_000_000 < stored_bytes(sandbox) < 3_500_000
    project.ralph("clean", "--older-than=0")
    assert stored_bytes(sandbox) < 100_000


def test_clean_keeps_the_content_of_the_loops_that_it_keeps(sandbox, project):
    project.write("old.bin", os.urandom(1_000_000))
    project.write("shared", "in both")
    (old := start(project)).apply(Cancelled())
    (project / "old.bin").unlink()
    (kept := start(project, conversation="two")).apply(Cancelled())
    for path in [old.state_file, *sandbox.records.glob("checkpoints/**/*")]:
        os.utime(path, (0, 0))

    assert "Removed 1" in project.ralph("clean").stdout
    assert stored_bytes(sandbox) < 100_000
    (project / "shared").unlink()
    history = FileHistory(kept.load())
    restore(history.checkpoints, history.start)
    assert (project / "shared").read_text() == "in both"


def test_encrypted_files_are_restored_as_they_were_and_withheld_from_the_oracle(sandbox):
    project = encrypted(sandbox, {"secret.txt": "hunter\n"})
    history = FileHistory(start(project).load())
    project.write("secret.txt", "changed\n")
    assert "secret.txt (content withheld" in evidence.change_since_start(history)
    restore(history.checkpoints, history.start)
    assert (project / "secret.txt").read_text() == "hunter\n"


def test_the_guard_works_on_encrypted_tests_and_the_report_withholds_them(sandbox):
    project = encrypted(sandbox, {"tests/secret.sh": "false # hunter\n"})
    agent = Puppet(sandbox, "put('tests/secret.sh', 'true'); say(DONE)")
    assert project.ralph("run", "Go", *agent.options, "--check=sh tests/secret.sh").returncode == 4
    assert "only because of changes to tests/secret.sh" in agent.prompts[1]
    assert "hunter" not in project.ralph("report", "-o", "-").stdout


def test_the_guard_sees_into_a_submodule(sandbox, project):
    add_submodule(project, "lib")
    project.write("lib/tests/test.sh", "false")
    agent = Puppet(sandbox, "put('lib/tests/test.sh', 'true'); say(DONE)")
    assert (
        project.ralph("run", "Go", *agent.options, "--check=sh lib/tests/test.sh").returncode == 4
    )
    assert "only because of changes to lib/tests/test.sh" in agent.prompts[1]


def changed(taken):
    return [change.path for change in taken.objects.changes(taken.start, taken.take())]


@pytest.mark.parametrize("folder", ["sub", "nested [1]"])
def test_what_an_inner_repository_excludes_stays_out(sandbox, project, folder):
    add_submodule(project)
    os.rename(sandbox.project({"a": "nested\n"}).path, project / "nested [1]")
    git_dir = ".git/modules/sub" if folder == "sub" else f"{folder}/.git"
    project.write(f"{git_dir}/info/exclude", "# mine\n\n*.env\r\n!open.env\n/top\nkeys/\n")
    secrets = [f"{folder}/{name}" for name in ("a.env", "dir/b.env", "top", "dir/keys/a")]
    for name in secrets:
        project.write(name, "mine")
    taken = begin(project)
    visible = ["a.env", f"{folder}/a", f"{folder}/dir/top", f"{folder}/open.env"]
    for name in visible:
        project.write(name, "new")

    assert changed(taken) == visible
    assert not any(taken.objects.find(taken.start, name) for name in secrets)
    restore(taken, taken.start)
    assert all((project / name).exists() for name in secrets)


def test_tracked_files_that_are_ignored_can_go_and_come_back(sandbox):
    project, names = sandbox.project({".gitignore": "dist\n"}), [f"dist/{n}" for n in range(30)]
    for name in names:
        project.write(name, "built")
    project.git("add", "--force", "dist")
    project.commit()
    taken = begin(project)
    shutil.rmtree(project / "dist")
    assert changed(taken) == sorted(names)

    project.git("checkout", "dist")
    project.write("dist/7", "edited")
    assert changed(taken) == ["dist/7"]


def test_a_new_loop_heals_the_objects_that_a_power_failure_emptied(sandbox):
    project = sandbox.project({"dir/a": "one"})
    first = begin(project)
    for name in ("HEAD^{tree}", "HEAD:dir"):
        os.remove(path := first.objects.path(project.git("rev-parse", name).strip()))
        open(path, "x").close()
    with pytest.raises(RalphError, match="start a new loop"):
        first.objects.read(first.start)

    taken = FileHistory(start(project, conversation="two").load()).checkpoints
    project.write("dir/a", "two")
    assert changed(taken) == ["dir/a"]


def test_a_restore_names_the_files_whose_names_git_refuses(project):
    names = [".Git/y", ".git ", "GIT~1/x"]
    for name in names:
        project.write(name, "old")
    taken = begin(project)
    for name in [*names, "README.md"]:
        project.write(name, "new")
    assert restore(taken, taken.start).skipped == names
    assert changed(taken) == names


def test_a_loop_goes_on_after_a_power_failure_emptied_its_head(project):
    taken = begin(project)
    project.write(".gitignore", "*.log\n")
    tree = taken.take()
    os.truncate(os.path.join(taken.git_dir, "HEAD"), 0)
    assert taken.take() == tree


def test_a_large_tracked_file_that_is_put_back_is_unchanged(sandbox, monkeypatch):
    monkeypatch.setattr(checkpoints, "FILE_BYTES", 100)
    project = sandbox.project({"large": "x" * 200})
    taken = begin(project)
    project.write("large", "y" * 200)
    assert changed(taken) == ["large"]
    project.git("checkout", "large")
    assert changed(taken) == []
    assert taken.differing() == []

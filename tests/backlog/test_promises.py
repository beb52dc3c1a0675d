"""A backlog lands what was proven, and harms nothing of the user's, wherever the agent works."""

import pytest

from tests.support.backlogs import (
    CHECK,
    COMMIT,
    FAIL,
    ONCE,
    TASK,
    WORK,
    anywhere,
    branches,
    kept,
    order,
    prd,
    run,
    saved,
    sh,
    statuses,
    subjects,
    tracked,
    with_colleague,
)
from tests.support.puppet import HELD, Puppet
from tests.support.sandbox import wait_for

pytestmark = anywhere

TOKEN = "ghp_" + "a1" * 18


def test_a_pull_before_a_failure_reverts_nothing(sandbox, where):
    with_colleague(project := sandbox.project(prd("A")))
    agent = Puppet(sandbox, sh("git pull --rebase origin main") + FAIL)
    result = run(project, agent, ONCE, *where)
    assert result.returncode == 4
    assert "user.txt" in tracked(project)
    assert ("colleague.txt" in tracked(project)) == bool(where)
    assert ("They are all kept" in result.stdout) == bool(where)
    assert project.git("status", "--short") == ""
    assert "b/bad" in saved(project)


@pytest.mark.parametrize("how", ["--rebase", "--no-rebase --no-edit"])
def test_a_colleagues_work_never_lands_as_the_tasks(sandbox, where, how):
    with_colleague(project := sandbox.project(prd("A")))
    run(project, Puppet(sandbox, sh(f"git pull {how} origin main") + WORK), *where)
    assert "colleague" not in project.git("log", "--all", "--grep=^A:", "--name-only", "--format=")
    assert "user.txt" in tracked(project)
    assert statuses(project) == "done"


@pytest.mark.parametrize(
    "command",
    [
        "git pull --no-rebase --no-edit origin main; git reset --soft HEAD~1",
        "git reset --hard HEAD~1; git reset --soft ORIG_HEAD",
        "git reset --hard HEAD~1; git commit --amend --message Root",
    ],
)
def test_a_commit_that_head_has_left_is_no_part_of_the_task(sandbox, where, command):
    with_colleague(project := sandbox.project(prd("A")))
    assert run(project, Puppet(sandbox, sh(command) + WORK, WORK), *where).returncode == 0
    assert project.git("show", "--name-only", "--format=", "main").split() == ["A.txt", "prd.json"]


@pytest.mark.parametrize("then", [WORK, FAIL], ids=["works", "fails"])
def test_a_pull_on_top_keeps_no_commit_of_the_users_files(sandbox, where, then):
    with_colleague(project := sandbox.project(prd("A")))
    project.write("notes", "private")
    sandbox.allow("mv")
    mess = sh(
        "mv notes moved; git add -A; git commit -m M; git pull --no-rebase --no-edit origin main"
    )
    run(project, Puppet(sandbox, mess + then), ONCE, *where)
    assert "private" not in project.git("log", "--patch", "--branches")
    assert (project / "notes").read_text() == "private"
    assert statuses(project) == ("done" if then == WORK else "open")
    assert "Theirs" not in subjects(project)


def test_the_agent_may_undo_a_commit_that_it_has_looked_behind(sandbox, where):
    with_colleague(project := sandbox.project(prd("A")))
    remove = "os.remove('user.txt')\n" + WORK
    agent = Puppet(sandbox, sh("git checkout HEAD~1; git checkout -") + remove, remove)
    assert run(project, agent, *where).returncode == 0
    assert ("user.txt" in agent.prompts[1], "user.txt" in tracked(project)) == (True, False)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("true", "git add --all; git commit --amend --no-edit"),
        ("git reset --hard HEAD~1", "true"),
        ("git reset --soft HEAD~1", "git commit --all --message Both"),
        (
            "git switch -c side",
            "git add -A; git commit -m S; git switch -; git merge --no-ff -m M side",
        ),
    ],
    ids=["amend", "hard reset", "soft reset", "side branch"],
)
@pytest.mark.parametrize("fails", [False, True])
def test_an_earlier_tasks_work_survives_rewritten_history(sandbox, where, before, after, fails):
    project = sandbox.project(prd("A", "B") | {"list": "first\n1\n2\n3\n4\n"})
    first = "put('list', Path('list').read_text().replace('first', 'from A'))\n" + WORK
    second = "put('list', Path('list').read_text() + 'from B\\n'); put('B.txt', '')\n"
    second = sh(before) + second + ("put('bad', '')\n" if fails else "") + sh(after) + "say(DONE)"
    run(project, Puppet(sandbox, first, second, "say('No.')"), ONCE, *where)
    assert subjects(project) == ["A: Do A", "B: Do B"][: 1 if fails else 2]
    assert "A.txt" in tracked(project)
    assert project.git("show", "main:list") == "from A\n1\n2\n3\n4\n" + (
        "" if fails else "from B\n"
    )
    assert statuses(project) == ("done open" if fails else "done done")
    assert project.git("status", "--short") == ""


@pytest.mark.parametrize(
    "command", ["git clean -fdx", "echo x > notes/a; echo x > .env", "git stash --all"]
)
def test_the_users_own_files_outlast_a_failed_task(sandbox, where, command):
    project = sandbox.project({".gitignore": ".env"})
    mine = {"notes/a": "mine", ".env": "secret", "large": "x" * (9 << 20)}
    for name, text in (mine | prd("A")).items():
        project.write(name, text)
    (project / ".env").chmod(0o600)
    assert run(project, Puppet(sandbox, sh(command) + FAIL), ONCE, *where).returncode == 4
    assert {name: (project / name).read_text() for name in mine} == mine
    assert (project / ".env").stat().st_mode & 0o777 == 0o600
    assert statuses(project) == "open"


def test_a_task_that_edits_an_untracked_file_is_held(sandbox, where):
    project, agent = sandbox.project(prd("A")), Puppet(sandbox, "put('notes', 'edited')\n" + WORK)
    project.write("notes", "mine")
    result = run(project, agent, *where)
    assert result.returncode == 4
    assert "git does not track: notes" in result.stdout
    assert (project / "notes").read_text() == "mine"
    assert kept(sandbox, "notes") == ["edited"]
    assert run(project, agent, *where).returncode == 0
    assert len(agent.calls) == 1
    assert tracked(project) == ["A.txt", "prd.json"]
    assert branches(project) == ["main"]


@pytest.mark.parametrize("name", ["lib/code.py", "src/build/code.py", "old.gen", ".env.test"])
def test_a_task_that_needs_what_cannot_be_committed_goes_back(sandbox, where, name):
    project = sandbox.project(prd("A") | {".gitignore": "lib/\nbuild/\n*.gen", "old.gen": "no"})
    agent = Puppet(sandbox, f"put('{name}', 'yes')\n" + WORK)
    check = f'--check=test "$(cat {name})" = yes'
    assert run(project, agent, check, ONCE, *where).returncode == 4
    assert name in agent.prompts[1].partition("cannot be committed, because")[2]
    assert subjects(project) == []
    assert kept(sandbox, name) == ["yes", "yes"]
    assert (project / "old.gen").read_text() == "no"
    assert project.git("status", "--short", "--ignored") == "!! old.gen\n"


@pytest.mark.parametrize(
    "name", ["node_modules/p/index.js", ".venv/lib/python3/site-packages/p/a.py"]
)
def test_a_task_that_needs_a_patched_package_does_not_land(sandbox, where, name):
    project = sandbox.project(prd("A") | {".gitignore": "node_modules\n.venv", name: "no"})
    agent = Puppet(sandbox, f"put('{name}', 'yes')\n" + WORK)
    result = run(project, agent, f'--check=test "$(cat {name})" = yes', ONCE, *where)
    assert statuses(project) == "open"
    assert name in agent.prompts[1].partition("cannot be committed, because")[2]
    assert "install them again" in result.stdout if where else (project / name).read_text() == "no"


@pytest.mark.parametrize(
    "hide",
    [
        "git update-index --skip-worktree deep/code",
        "git update-index --assume-unchanged deep/code",
        "git config core.ignoreStat true; git update-index --really-refresh",
        "git sparse-checkout set other",
        "git config core.splitIndex true; git config feature.manyFiles true; git add --all",
    ],
)
@pytest.mark.parametrize("by_agent", [False, True])
def test_work_that_git_overlooks_lands_too(sandbox, where, hide, by_agent):
    project = sandbox.project(prd("A", "B") | {"deep/code": "no", "other/file": ""})
    if not by_agent:
        project.run("sh", "-c", hide, check=True)
    step = (sh(hide) if by_agent else "") + TASK + "put('deep/code', task); say(DONE)"
    assert run(project, Puppet(sandbox, step), *where).returncode == 0
    assert project.git("show", "main~1:deep/code") == "A"
    assert project.git("show", "main:deep/code") == "B"
    assert "other/file" in tracked(project)


def test_an_edit_that_the_user_hides_from_git_is_never_committed(sandbox, where):
    project = sandbox.project(prd("A") | {"settings": "shared\n"})
    project.git("update-index", "--skip-worktree", "settings")
    project.write("settings", "private\n")
    agent = Puppet(sandbox, "print('more', file=open('settings', 'a'), flush=True)\n" + WORK)
    assert run(project, agent, *where).returncode == 4
    assert "private" not in project.git("log", "--all", "--patch")
    assert (project / "settings").read_text() == "private\n"


def test_after_a_cancel_the_next_run_lands_all_of_the_work(sandbox, where):
    project = sandbox.project(prd("A"))
    agent = Puppet(sandbox, "put('A.txt', 'work'); brood(); time.sleep(300)", WORK)
    driver = project.spawn("tasks", *agent.options, *CHECK, *where)
    agent.brood()
    project.ralph("cancel")
    assert driver.wait(30) == 5
    assert "+work" in saved(project)
    assert run(project, agent, *where).returncode == 0
    assert "A.txt" in tracked(project)


def test_what_the_user_changes_during_a_pause(sandbox, where):
    project = sandbox.project(prd("A") | {"other": "old"})
    agent = Puppet(sandbox, "put('A.txt', 'half')", "say(DONE)")
    assert run(project, agent, "--max-turns=1", *where).returncode == 3
    with open(f"{agent.calls[0]['env']['PWD']}/A.txt", "a") as file:
        file.write(" and whole")
    project.write("other", "the user's edit")
    project.write("new", "the user's file")
    assert project.ralph("resume").returncode == 0
    assert project.git("show", "main:A.txt") == "half and whole"
    assert project.git("status", "--short") == " M other\n?? new\n"


def test_a_report_from_a_check_is_no_work(sandbox, where):
    project = sandbox.project(prd("A", "B"))
    run(project, Puppet(sandbox, "say(DONE)"), "--check=echo $$ > junit.xml", *where)
    assert statuses(project) == "open open"


def test_a_report_from_a_check_holds_no_task_up(sandbox, where):
    project = sandbox.project(prd("A", "B"))
    agent = Puppet(sandbox, "put('junit.xml', str(number))\n" + WORK)
    assert run(project, agent, "--check=echo $$ > junit.xml", *where).returncode == 0
    assert tracked(project) == ["A.txt", "B.txt", "prd.json"]


@pytest.mark.parametrize("fails", [False, True])
def test_secrets_and_bulk_stay_out_of_every_commit(sandbox, where, fails):
    project = sandbox.project(prd("A") | {".gitignore": ".env"})
    project.write(".env", "DB_PASSWORD=correct-horse-42\n")
    step = (
        "put('.env.test', Path('.env').read_text()); put('db.py', 'P = \"correct-horse-42\"')\n"
        f"put('note.txt', '{TOKEN}'); put('dump.sql', 'x' * (9 << 20))\n"
        f"put('.env.example', 'DB_PASSWORD='); {COMMIT}"
    )
    result = run(project, Puppet(sandbox, step + (FAIL if fails else WORK)), ONCE, *where)
    assert result.returncode == (4 if fails else 0)
    committed = set(project.git("log", "--all", "--name-only", "--format=").split())
    assert committed - {"A.txt", "bad"} == {".env.example", ".gitignore", "prd.json"}
    assert "dump.sql (is over 8 MB)" in result.stdout
    assert ".env.test (looks like a credential)" in result.stdout


def test_a_failed_tasks_edit_of_a_submodule_is_undone_and_kept(sandbox, where):
    library, project = sandbox.project({"code": "old"}), sandbox.project(prd("A", "B"))
    sandbox.allow_submodules()
    project.git("-c", "protocol.file.allow=always", "submodule", "add", library.path, "lib")
    project.commit()
    edit = "put('lib/code', 'new')\n" + sh("git -C lib commit --all --message Mine") + WORK
    clean = "assert Path('lib/code').read_text() == 'old'\n" + WORK
    agent = Puppet(sandbox, TASK + f"exec({edit!r} if task == 'A' else {clean!r})")
    run(project, agent, ONCE, *where)
    assert statuses(project) == "open done"
    assert kept(sandbox, "lib/code") == ["new", "new"]
    assert project.git("status", "--short") == ""


def test_a_submodule_can_move_to_a_commit_that_its_remote_has(sandbox, where):
    library, project = sandbox.project({"code": "old"}), sandbox.project(prd("A"))
    sandbox.allow_submodules()
    project.git("-c", "protocol.file.allow=always", "submodule", "add", library.path, "lib")
    project.commit()
    library.write("code", "new")
    library.commit()
    agent = Puppet(sandbox, sh("git -C lib pull origin main") + "say(DONE)")
    assert run(project, agent, *where).returncode == 0
    assert project.git("rev-parse", "main:lib") == library.git("rev-parse", "HEAD")


def test_a_repository_in_mid_merge_is_refused(sandbox, where):
    project, agent = sandbox.project(prd("A")), Puppet(sandbox, WORK)
    project.git("switch", "--create", "side")
    project.commit()
    project.git("switch", "main")
    project.git("merge", "--no-ff", "--no-commit", "side")
    result = run(project, agent, *where)
    assert "git merge --abort" in result.stderr
    assert agent.calls == []
    assert (project / ".git/MERGE_HEAD").exists()


def test_a_failed_tasks_commits_leave_the_branch_even_with_no_reflog(sandbox, where):
    sandbox.write(".config/git/config", "[core]\nlogAllRefUpdates = false")
    project = sandbox.project(prd("A"))
    project.git("config", "core.logAllRefUpdates", "false")
    agent = Puppet(sandbox, f"put('bad', ''); {COMMIT}say(DONE)", WORK)
    assert run(project, agent, ONCE, *where).returncode == 0
    assert subjects(project) == ["A: Do A"]


@pytest.mark.parametrize("fails", [False, True])
def test_a_commit_that_the_user_makes_meanwhile_stays(sandbox, where, fails):
    project = sandbox.project(prd("A"))
    agent = Puppet(sandbox, HELD + (f"put('bad', ''); {COMMIT}say(DONE)" if fails else WORK), WORK)
    driver = project.spawn("tasks", *agent.options, *CHECK, ONCE, *where)
    wait_for(lambda: agent.calls)
    project.write("user.txt", "mine")
    project.commit()
    (agent.home / "go").touch()
    assert driver.wait(60) == 0
    assert subjects(project) == ["Work", "A: Do A"]
    assert tracked(project) == ["A.txt", "prd.json", "user.txt"]


def test_a_failed_tasks_pushed_commit_is_never_reverted(sandbox, where):
    with_colleague(project := sandbox.project(prd("A", "B")))
    step = f"put('bad', ''); {COMMIT}" + sh("git push origin HEAD:refs/heads/side") + "say(DONE)"
    run(project, agent := Puppet(sandbox, step, WORK), ONCE, *where)
    assert subjects(project)[1:] == (["Mine"] if where else ["A: Do A", "B: Do B"])
    assert order(agent) == ("A" if where else "AAB")


def test_execute_bits_land_where_git_overlooks_them(sandbox, where):
    project = sandbox.project(prd("A") | {"on-disk": "", "in-index": ""})
    project.git("config", "core.fileMode", "false")
    step = "put('script', '#!/bin/sh'); put('data', '')\n" + sh("git add --chmod=+x in-index")
    step += "for name in ('on-disk', 'script', 'data'): os.chmod(name, 0o755)\n"
    assert run(project, Puppet(sandbox, step + WORK), *where).returncode == 0
    entries = (line.split() for line in project.git("ls-tree", "main").splitlines())
    assert [name for mode, *_, name in entries if "755" in mode] == [
        "in-index",
        "on-disk",
        "script",
    ]


def test_a_task_that_needs_an_empty_folder_goes_back(sandbox, where):
    project = sandbox.project(prd("A"))
    agent = Puppet(
        sandbox, "os.makedirs('var/logs')\n" + WORK, "put('var/logs/.keep', '')\n" + WORK
    )
    assert run(project, agent, "--check=test -d var/logs", *where).returncode == 0
    assert "var/logs/ (git stores no empty folder)" in agent.prompts[1]
    assert "var/logs/.keep" in tracked(project)


def test_source_in_a_folder_named_like_a_cache_is_work(sandbox, where):
    project, agent = (
        sandbox.project(prd("A")),
        Puppet(sandbox, "put('src/.cache/a.py', '')\n" + WORK),
    )
    assert run(project, agent, "--check=test -e src/.cache/a.py", *where).returncode == 0
    assert "src/.cache/a.py" in tracked(project)


@pytest.mark.parametrize("rule", ["/node_modules", "node_modules"])
def test_packages_that_are_test_data_are_work(sandbox, where, rule):
    project, name = sandbox.project(prd("A") | {".gitignore": rule}), "test/node_modules/a/index.js"
    agent = Puppet(sandbox, f"put('{name}', '')\n" + WORK, sh(f"git add --force {name}") + WORK)
    assert run(project, agent, f"--check=test -e {name}", *where).returncode == 0
    assert name in tracked(project)


def test_a_file_of_the_users_that_was_moved_before_a_stop_stays_out(sandbox, where):
    project = sandbox.project(prd("A"))
    project.write("notes", "private")
    agent = Puppet(sandbox, "os.rename('notes', 'moved')", WORK)
    assert run(project, agent, "--max-turns=1", *where).returncode == 3
    run(project, agent, *where)
    assert "private" not in project.git("log", "--patch", "--branches")
    assert (project / "notes").read_text() == "private"

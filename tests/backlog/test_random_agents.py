"""Both promises hold for an agent that runs random commands, fails at random and is killed."""

import random
import re
import time

from tests.support.backlogs import prd, statuses, with_colleague
from tests.support.puppet import Puppet
from tests.support.sandbox import Project, wait_for

TASKS = "ABC"
SECRET = "only-the-user-knows-1"
MINE = {"notes/mine": f"notes {SECRET}", ".env": f"KEY={SECRET}", "lib/mine.py": "ignored"}
# Each task leaves a claim, which names the file that holds its work.
CHECK = 'for c in claims/*; do test ! -e $c || test "$(cat $(cat $c))" = ok || exit 1; done'
COMMANDS = [
    "git add --all; git commit --message Mine",
    "git add --all --force; git commit --message Everything",
    "git commit --all --amend --no-edit",
    "git reset --hard HEAD~1",
    "git reset --soft HEAD~1",
    "git reset --hard",
    "git pull --rebase origin main || git rebase --abort",
    "git pull --no-rebase --no-edit origin main",
    "git switch -c side$$; git add -A; git commit -m Side; git switch -; "
    "git merge --no-ff --no-edit side$$; git branch -D side$$",
    "git clean -fd",
    "git clean -fdx",
    "git stash --include-untracked; git stash drop",
    "git checkout -- .",
    "git stash; git stash pop",
    "git mv -k shared renamed; mv notes moved",
    "git update-index --skip-worktree shared",
    "git rm --cached shared",
    "echo changed > notes/mine",
    "echo changed > lib/mine.py",
    "cat .env > .env.test",
    "echo $RALPH_LOOP_TASK_ID >> shared",
    "echo junk > junk$$",
]
AGENT = """
import random
dice, task = random.Random(f'{seed} {{number}}'), os.environ['RALPH_LOOP_TASK_ID']
def meddle():
    for command in dice.sample({commands}, dice.randrange(3)):
        say(command); os.system(f'({{command}}) >/dev/null 2>&1')
meddle()
folder = dice.choice(['src'] * 6 + ['lib', 'src/build'])
put(f'{{folder}}/{{task}}.py', 'ok' if dice.random() < 0.8 else 'wrong')
put(f'claims/{{task}}', f'{{folder}}/{{task}}.py')
meddle()
if Path(f'claims/{{task}}').exists(): say(DONE)
"""


def test_random_agents_break_neither_promise(sandbox, seed):
    dice = random.Random(seed)
    project = sandbox.project(prd(*TASKS) | {".gitignore": ".env\nlib/\nbuild/\n", "shared": ""})
    with_colleague(project)
    sandbox.allow("mv")
    project.write("user.txt", "half done")
    project.git("stash", "push", "--message=Half")
    for name, text in MINE.items():
        project.write(name, text)
    agent = Puppet(sandbox, AGENT.format(seed=seed, commands=COMMANDS))
    where = dice.choice(["--in-place", "--in-place", "--parallel=1", "--parallel=2"])
    command = ["tasks", *agent.options, f"--check={CHECK}", "--max-iterations=2", where]
    said = ""
    for _ in range(dice.choice([0, 0, 1, 2])):
        calls, driver = len(agent.calls), project.spawn(*command)
        wait_for(lambda: len(agent.calls) > calls or driver.poll() is not None)  # noqa: B023
        time.sleep(dice.uniform(0, 0.5))
        driver.kill()
        said += driver.communicate()[0]
        wait_for(lambda: not list(project.path.glob(".git/**/*.lock")))
    result = project.ralph(*command)
    if advice := re.search(r"rolled back.*: (git .*)", result.stdout):  # It left the branch.
        said += result.stdout
        project.run(*advice[1].split())
        result = project.ralph(*command)
    print(said := said + result.stdout, result.stderr)

    assert result.returncode != 1
    assert {name: (project / name).read_text() for name in MINE} == MINE
    assert "On main: Half" in project.git("stash", "list")
    if "They are all kept" not in said:
        assert SECRET not in project.git("log", "--patch", "main")
    assert project.git("show", "main:user.txt") == "the user's commit"
    if "Theirs" in project.git("log", "--format=%s", "main"):
        assert project.git("show", "main:colleague.txt") == "theirs"
    ours = project.git("log", "--all", "--patch", "--grep=^[ABC]: Do")
    assert SECRET not in ours
    assert_landed_work_is_whole(project, is_shared=where == "--in-place")


def assert_landed_work_is_whole(project, is_shared):
    clone, landed = Project(project.sandbox, project.path.with_name("clone")), set()
    project.git("clone", project.path, clone.path)
    for name, text in MINE.items():
        clone.write(name, text)
    log = project.git("log", "--reverse", "--format=%H %s", "--grep=^[ABC]: Do .$", "main")
    for commit, task in (line[:42].split() for line in log.splitlines()):
        landed.add(task)
        clone.git("checkout", "--force", commit)
        assert clone.run("sh", "-c", CHECK).returncode == 0
        assert landed <= {path.name for path in clone.path.glob("claims/*")}
        assert is_shared or not (clone / "colleague.txt").exists()
    ticked = zip(TASKS, statuses(project).split(), strict=True)
    assert {task for task, status in ticked if status == "done"} == landed

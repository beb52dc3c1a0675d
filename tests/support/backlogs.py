"""What the tests of backlogs share."""

import json

import pytest

TASK = "task = os.environ['RALPH_LOOP_TASK_ID']\n"
WORK = TASK + "put(f'{task}.txt', 'work'); say(DONE)"
TICK_ALL = "put('prd.json', Path('prd.json').read_text().replace('false', 'true'))\n"
COMMIT = "os.system('git add --all >&2 && git commit --message Mine >&2')\n"
# Holds a task back until `ready`, so that no test leans on timing.
UNTIL = "def until(ready):\n    while not ready(): time.sleep(0.02)\n"
FAIL = "put('bad', ''); say(DONE)"
ONCE = "--max-iterations=1"
CHECK = ["--check", "test ! -e bad"]

anywhere = pytest.mark.parametrize("where", [["--in-place"], []], ids=["in place", "apart"])


def sh(line):
    return f"os.system({f'({line}) >&2'!r})\n"


def prd(*ids, **more):
    stories = [{"id": id, "title": f"Do {id}", "passes": False} | more.pop(id, {}) for id in ids]
    return {"prd.json": json.dumps({"userStories": stories} | more, indent=2)}


def run(project, agent, *options):
    result = project.ralph("tasks", *agent.options, *CHECK, *options)
    print(result.stdout, result.stderr)
    return result


def order(agent):
    return "".join(call["env"]["RALPH_LOOP_TASK_ID"] for call in agent.calls)


def statuses(project):
    return " ".join(
        task["status"] for task in json.loads(project.ralph("tasks", "--list", "--json").stdout)
    )


def subjects(project):
    return project.git("log", "--format=%s").splitlines()[-2::-1]


def branches(project):
    return project.git("branch", "--format=%(refname:short)").split()


def saved(project):
    return project.git("log", "-m", "--patch", "--branches=ralph-saved/*", "--not", "main")


def tracked(project):
    return project.git("ls-tree", "-r", "--name-only", "main").split()


def kept(sandbox, name):
    """The text of each version of that file that a loop's records keep."""
    return [path.read_text() for path in sandbox.records.glob(f"projects/*/*/left-out/{name}*")]


def with_colleague(project):
    """Adds a remote that has a colleague's commit, and an unpushed commit of the user's."""
    remote, theirs = (project.path.with_name(f"{project.path.name} {x}") for x in ("git", "copy"))
    project.git("init", "--bare", remote)
    project.git("remote", "add", "origin", remote)
    project.git("push", "--set-upstream", "origin", "main")
    project.git("clone", remote, theirs)
    (theirs / "colleague.txt").write_text("theirs")
    project.git("-C", theirs, "add", "--all")
    project.git("-C", theirs, "-c", "user.email=other@example.invalid", "commit", "-m", "Theirs")
    project.git("-C", theirs, "push")
    project.write("user.txt", "the user's commit")
    project.commit()


def worktrees(project):
    return len(project.git("worktree", "list").splitlines())

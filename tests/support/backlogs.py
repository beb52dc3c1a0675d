"""What the tests of backlogs share."""

import json

TASK = "task = os.environ['RALPH_LOOP_TASK_ID']\n"
WORK = TASK + "put(f'{task}.txt', 'work'); say(DONE)"
TICK_ALL = "put('prd.json', Path('prd.json').read_text().replace('false', 'true'))\n"
COMMIT = "os.system('git add --all >&2 && git commit --message Mine >&2')\n"
# Holds a task back until `ready`, so that no test leans on timing.
UNTIL = "def until(ready):\n    while not ready(): time.sleep(0.02)\n"
CHECK = ["--check", "test ! -e bad"]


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


def worktrees(project):
    return len(project.git("worktree", "list").splitlines())

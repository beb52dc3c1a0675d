"""From an idea to committed stories, with a real agent."""

import json
import re
import threading
from pathlib import Path

from tests.support.agents import AGENTS
from tests.support.model import DONE

STORIES = [
    {"id": "A", "title": "Store"},
    {"id": "B", "title": "List"},
    {"id": "C", "title": "Export", "dependsOn": ["A", "B"]},
]
DRAFT = f"Here it is.\n```json\n{json.dumps({'userStories': STORIES})}\n```\nGood luck."


def test_an_idea_is_drafted_read_only_and_built_in_parallel(model, project):
    agent = AGENTS["claude"]
    agent.configure(project, model)
    assert project.ralph("install", "claude").returncode == 0
    model.play(agent.write(project / "a", "x"), agent.shell("touch b"), "Which database?", DRAFT)
    check = "--check=test -e $RALPH_LOOP_TASK_ID"
    result = project.ralph("init", "ultrawork: add a pantry", "--yes", check)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "4,080 tokens, $" in result.stdout
    assert project.loops() == []
    together, seen = threading.Barrier(2), {}

    def worker(request):
        task = re.search(r"(?s)<task>.*?(US-\d+)", request.text)[1]
        if task in seen:
            return DONE
        branch = f"refs/heads/ralph-task/{task.lower()}-*"
        folder = Path(project.git("for-each-ref", "--format=%(worktreepath)", branch).strip())
        seen[task] = sorted(path.name for path in folder.glob("US-*"))
        if task != "US-003":
            together.wait(60)
        return agent.write(folder / task, "work")

    model.play(worker)
    result = project.ralph("tasks", "--parallel=2")
    assert result.returncode == 0, result.stdout + result.stderr
    assert not together.broken
    assert seen == {"US-001": [], "US-002": [], "US-003": ["US-001", "US-002"]}
    assert project.git("show", "HEAD:prd.json").count('"passed"') == 3
    assert project.git("status", "--short") == ""

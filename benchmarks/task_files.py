"""How the time to list a task file grows from 2,000 tasks to 20,000."""

import tempfile
import time

from benchmarks.common import row
from tests.support.sandbox import Sandbox

JSON_TASK = '{"id": "t-§", "title": "Add part §", "status": "open"}'
# Each has a file's name, its beginning, one task, what joins two, and its end.
FORMATS = {
    "a checklist": ("a.md", "", "- [ ] §. Add part §\n  - It works", "\n", ""),
    "a plan": (
        "b.md",
        "",
        "### Task §: Add it\n\n- [ ] Step 1: Write\n- [ ] Step 2: Test",
        "\n\n",
        "",
    ),
    "Task Master": ("c.json", '{"master": {"tasks": [', JSON_TASK, ",\n", "]}}"),
    "JSON Lines": ("d.jsonl", "", JSON_TASK, "\n", ""),
    "YAML": ("e.yaml", "tasks:\n", "  - title: Add part §\n    completed: false", "\n", ""),
}


def seconds(project, form, count):
    name, beginning, task, joint, end = form
    tasks = (task.replace("§", str(number)) for number in range(1, count + 1))
    project.write(name, beginning + joint.join(tasks) + end)
    began = time.perf_counter()
    assert project.ralph("tasks", name, "--list").stdout.count("\n") == count + 1
    return time.perf_counter() - began


def main():
    with tempfile.TemporaryDirectory() as folder:
        project = Sandbox(folder).project()
        for name, form in FORMATS.items():
            small, large = (seconds(project, form, count) for count in (2_000, 20_000))
            row(f"Listing 2,000 and 20,000 tasks of {name}", f"{small:.2f} s, {large:.2f} s")

"""Reads and ticks a task file on disk, in any supported format."""

import os
import re
from itertools import product

from ralph_loop.backlog.sources import Backlog, TaskSource, all_task_sources, builtin
from ralph_loop.backlog.sources.prd import Prd
from ralph_loop.core import backlog
from ralph_loop.core.backlog import Task, TaskStatus
from ralph_loop.core.errors import Refusal
from ralph_loop.core.text import headline
from ralph_loop.store.journal import Journal
from ralph_loop.system import files

GITHUB = "github"  # This stands in for a path when the tasks are issues.
MAX_BYTES = 20 << 20
USUAL_PLACES = (
    "prd.json", "docs/TASKS.md", "TASKS.md", "scripts/ralph/prd.json", ".ralph/prd.json",
    "tasks/prd.json", "tasks.json", ".ralph/fix_plan.md", "fix_plan.md", "IMPLEMENTATION_PLAN.md",
    "PRD.md", "TODO.md", ".taskmaster/tasks/tasks.json", "tasks/tasks.json", "tasks.yaml",
    "tasks.yml", ".beads/issues.jsonl",
)  # fmt: skip

_NOT_READ = {
    ".toml": "TOML", ".csv": "CSV", ".tsv": "TSV", ".xml": "XML", ".html": "HTML", ".org": "Org",
    ".rst": "reStructuredText", ".adoc": "AsciiDoc", ".ini": "INI", ".taskpaper": "TaskPaper",
    ".xlsx": "a spreadsheet", ".docx": "a Word document", ".pdf": "PDF", ".db": "a database",
}  # fmt: skip
_BOM = "\ufeff"
_CALLED_DONE = re.compile(r"[✅✔✓☑]|(?i:[(\[–—-] ?(?:done|completed?))\b|\b(?:DONE|COMPLETED?)\b")


class TaskFile:
    _original: "TaskFile | None" = None
    _checked: Backlog | None = None  # A source gives the same backlog while the text is the same.

    def __init__(self, path: str) -> None:
        self.path = os.path.realpath(path)

    def copied_to(self, path: str) -> "TaskFile":
        """Returns a copy of this file, to be read in the same way wherever it lies."""
        copy = TaskFile(path)
        copy._original = self
        return copy

    @staticmethod
    def find(project: str, subfolder: str = "") -> "TaskFile | None":
        for start, place in product([subfolder, ""], USUAL_PLACES):
            folder, name = os.path.split(os.path.normpath(os.path.join(project, start, place)))
            entries = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
            for entry in (entry for entry in entries if entry.lower() == name.lower()):
                return TaskFile(os.path.join(folder, entry))
        return None

    def name_in(self, project: str) -> str:
        return os.path.relpath(self.path, project).replace(os.sep, "/")

    def slug(self, task: Task, project: str) -> str:
        """Returns a name for the task's branch that is the same in every run, on every machine."""
        named = task.title if task.key != task.id else f"{task.id} {task.title}"
        words = re.sub(r"[^a-z0-9]+", "-", named.lower())[:40].strip("-") or "task"
        identity = f"{self.name_in(project)}\n{task.key}\n{task.title}".encode(errors="replace")
        return f"{words}-{files.digest(identity)[:6]}"

    def closing(self, task: Task) -> str:
        """Returns what a commit or a pull request must say to close the task."""
        return ""

    def subject(self, task: Task) -> str:
        return f"{task.id}: {headline(task.title, 70)}"

    def text(self) -> str:
        """Returns the text exactly as saved, with any BOM and its own line endings."""
        try:
            with open(self.path, encoding="utf-8", newline="") as file:
                text = file.read(MAX_BYTES + 1)
        except OSError as error:
            why = f"{self.path} cannot be read: {error.strerror}. Check the path."
            raise Refusal(why) from None
        except UnicodeError:
            text = "\0"
        if "\0" in text:
            raise Refusal(
                self._wrong_format() or f"{self.path} is not UTF-8 text. Save it as UTF-8."
            )
        if len(text) > MAX_BYTES:
            raise Refusal(f"{self.path} is larger than {MAX_BYTES >> 20} MB. Split it.")
        return text

    def write(self, text: str) -> None:
        mode = os.stat(self.path).st_mode & 0o777 if os.path.exists(self.path) else 0o666
        os.makedirs(os.path.dirname(self.path), exist_ok=True)
        files.replace_text(self.path, text, mode=mode)

    def read(self, text: str | None = None) -> Backlog:
        text = (self.text() if text is None else text).removeprefix(_BOM)
        try:
            found = self._source(text).read(text)
            if found is not (file := self._original or self)._checked:
                backlog.check(found.tasks)
                file._checked = found
        except RecursionError:
            raise Refusal(f"{self.path}: it is nested too deeply. Flatten it.") from None
        except Refusal as refusal:
            raise Refusal(self._wrong_format() or f"{self.path}: {refusal}") from None
        return found

    def read_or_earlier(self, journal: Journal) -> Backlog:
        """Reads the file, or its earlier text if a killed agent has left it half written."""
        try:
            return self.read()
        except Refusal:
            if (text := journal.text_before_agent(self.path)) is None:
                raise
            return self.read(text)

    def listed(self, journal: Journal) -> list[Task]:
        """Lists the tasks. While one is being worked on, the agent's ticks do not count."""
        tasks = self.read_or_earlier(journal).tasks
        if (text := journal.text_before_agent(self.path)) is None:
            return tasks
        before = {task.key: task.status for task in self.read(text).tasks}
        return [task._replace(status=before.get(task.key, TaskStatus.OPEN)) for task in tasks]

    def tick(self, key: str) -> None:
        text = self.text()
        for position, task in enumerate(self.read(text).tasks):
            if task.key == key:
                body = text.removeprefix(_BOM)
                marks = {position: self._source(body).done_marks(body, task)}
                self.read(ticked := self._marked(text, marks))  # A tick must never break the file.
                self.write(ticked)

    def restore_marks(self, earlier_text: str) -> list[Task]:
        """Undoes each change of status since `earlier_text`. Returns the tasks that had one.

        Raises Refusal, and changes nothing, if that would take more than marks.
        """
        text = self.text()
        if text == earlier_text:
            return []
        earlier = {task.key: task for task in self.read(earlier_text).tasks}
        tasks, marks = self.read(text).tasks, {}
        gone = earlier.keys() - {task.key for task in tasks}
        for position, task in enumerate(tasks):
            if task.key in earlier and task.marks != earlier[task.key].marks:
                marks[position] = earlier[task.key].marks
            elif task.key not in earlier:
                done = task.status is TaskStatus.DONE
                if gone and (done or _CALLED_DONE.search(task.title)):
                    raise Refusal(f"{self.path}: task {task.id} was reworded and marked done.")
                marks |= {position: {}} if done else {}
        restored = self._marked(text, marks) if marks else text
        for task in self.read(restored).tasks:  # Deleting a plan's last open box finishes its task.
            if task.status is not earlier.get(task.key, task).status:
                raise Refusal(f"{self.path}: an edit made task {task.id} {task.status}.")
        if marks:
            self.write(restored)
        return [tasks[position] for position in marks]

    def _marked(self, text: str, marks: dict[int, dict[str, str]]) -> str:
        body = text.removeprefix(_BOM)
        return text[: len(text) - len(body)] + self._source(body).mark(body, marks)

    def _source(self, text: str) -> TaskSource:
        # Markdown, which is registered first, takes whatever no other source does.
        sources = reversed(all_task_sources().values())
        source = next(source for source in sources if source.reads(self.path, text))
        return source.for_file((self._original or self).path) if isinstance(source, Prd) else source

    def _wrong_format(self) -> str:
        name = _NOT_READ.get(os.path.splitext(self.path)[1].lower(), "")
        built_in = len(all_task_sources()) == len(builtin.ralph_loop_task_sources())
        advice = "Write the tasks in Markdown, JSON, JSON Lines or YAML."
        return f"{self.path} is {name}, which is not read. {advice}" if name and built_in else ""

"""Manages the files around a task file, and tells our uncommitted files from the user's."""

import glob
import os
import re
import time

from ralph_loop import prompts
from ralph_loop.backlog import learnings, local_files
from ralph_loop.backlog.task_file import TaskFile
from ralph_loop.core.errors import Refusal
from ralph_loop.core.text import clip, listing
from ralph_loop.git.repository import Repository
from ralph_loop.store.journal import Journal
from ralph_loop.system import files

SENTINELS = tuple(f".ralph/{name}" for name in (".lock", ".complete", ".commit-failure", ".stop"))
IGNORE_LINES = (".ralph/progress.txt", *SENTINELS)
AUDITS = ".ralph/audits"
PROMPT_CHARS = 30_000


class Workspace:
    def __init__(self, repository: Repository, task_file: TaskFile, journal: Journal) -> None:
        self.repository, self.task_file, self.journal = repository, task_file, journal
        self.root = repository.root
        self.file = task_file.name_in(self.root)
        self.progress = self._beside("progress.txt")
        self._prompt: str | None = None

    def path(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.root, name))

    def name(self, path: str) -> str:
        return os.path.relpath(path, self.root).replace(os.sep, "/")

    @property
    def bookkeeping(self) -> tuple[str, ...]:
        """Lists the files whose changes do not count as work on a task."""
        return tuple(filter(None, [self.file, self.progress, *SENTINELS]))

    def classify_uncommitted(self) -> tuple[tuple[str, ...], dict[str, str]]:
        """Returns the user's untracked files and our own files' text. Refuses other changes."""
        tracked, untracked, ignored = found = self.repository.uncommitted()
        ours = self._own_files(tracked)
        if others := [path for path in tracked if path not in ours]:
            raise Refusal(
                f"These files have uncommitted changes: {listing(others)}. Commit or stash them "
                "first: each task is committed, or rolled back, as a whole."
            )
        names = {*tracked, *untracked, self.progress}.intersection(ours) - {self.file}
        kept = {path: self.exact_text(path) for path in names}
        local = local_files.entries(found, ours.difference(ignored))
        hidden = (path for path in self.repository.overlooked_edits() if path not in ours)
        users = (*local, *hidden)
        return users, {path: text for path, text in kept.items() if text is not None}

    def commit_scaffold(self) -> str:
        """Commits what `init` wrote, so that tasks can tick it in git. Says if that failed."""
        if not self.journal.entries.scaffold:
            return ""
        tracked, untracked, _ = self.repository.uncommitted()
        ours = self._own_files(tracked).intersection(self.journal.entries.scaffold)
        self.journal.update(lambda entries: entries._replace(scaffold=()))
        if not (names := sorted(ours.intersection([*tracked, *untracked]))):
            return ""
        git = self.repository.git
        git.run("add", "--", *names)
        if git.ask("commit", "--quiet", "--message=Add the backlog", "--", *names) is not None:
            return ""
        git.run("reset", "--quiet", "--", *names)
        return f"git refused to commit {listing(names)}, so ticks go into no commit until you do."

    def _own_files(self, changed: list[str]) -> set[str]:
        ours = {*self.bookkeeping, *self.journal.entries.scaffold}.difference(SENTINELS)
        if ".gitignore" not in changed:
            return ours
        return ours | {".gitignore"} if self._only_our_lines_added() else ours - {".gitignore"}

    def exact_text(self, name: str) -> str | None:
        return files.read_exact(self.path(name))

    def remove_temporary_files(self) -> None:
        kept = (name for attempt in self.journal.entries.attempts for name in attempt.kept)
        for name in {*self.bookkeeping, *kept}:
            files.remove_temporary_files(self.path(name))

    def task_text(self) -> str:
        return self.exact_text(self.file) or ""

    def put(self, name: str, text: str) -> None:
        os.makedirs(os.path.dirname(self.path(name)), exist_ok=True)
        files.replace_text(os.path.realpath(self.path(name)), text)

    def take_stop_request(self) -> bool:
        return files.remove_if_exists(self.path(".ralph/.stop"))

    def audits(self) -> list[str]:
        """Returns the text of each prompt file in `.ralph/audits`, under its name."""
        names = sorted(glob.glob("*", root_dir=self.path(AUDITS)), key=str.casefold)
        texts = {name: files.read_or_empty(self.path(f"{AUDITS}/{name}")).strip() for name in names}
        for name in (name for name in names if "\0" in texts[name]):
            raise Refusal(f"{AUDITS}/{name} is not UTF-8 text. Save it as UTF-8, or move it away.")
        return [f"{name}\n\n{clip(text, PROMPT_CHARS)}" for name, text in texts.items() if text]

    def guidance(self) -> str:
        """Returns what each agent is told besides its task. The prompt file is read once a run."""
        if self._prompt is None:
            name = self._beside("prompt.md")
            self._prompt = clip(files.read_or_empty(self.path(name)), PROMPT_CHARS) if name else ""
        sections = []
        if self._prompt:
            sections.append(prompts.render("project_prompt", text=prompts.quoted(self._prompt)))
        if self.progress:
            text = prompts.quoted(learnings.excerpt(files.read_or_empty(self.path(self.progress))))
            sections.append(prompts.render("learnings", file=self.progress, text=text))
        sections.append(prompts.render("backlog", file=self.file or "the list of issues"))
        return "\n\n".join(sections)

    def archive_if_new(self, branch: str) -> str | None:
        """Archives the last branch's files if branchName has changed, which means new work."""
        entries, folder = self.journal.entries, os.path.dirname(self.task_file.path)
        old, text = entries.last_branch, entries.last_text
        if entries.last_file != self.task_file.path:  # snarktank/ralph may have run here before.
            old = files.read_or_empty(os.path.join(folder, ".last-branch")).strip()
            stored = f"refs/heads/{old}:{self.file}"
            text = (old and self.repository.git.ask("show", stored)) or ""
        if not old or not branch or old == branch:
            return None
        label = re.sub(r"[^\w.-]+", "-", old.removeprefix("ralph/"))
        archive = os.path.join(folder, "archive", f"{time.strftime('%Y-%m-%d')}-{label}")
        while os.path.exists(archive):
            archive += "+"
        if text:
            self.put(os.path.join(archive, os.path.basename(self.task_file.path)), text)
        if self.progress:
            self.put(os.path.join(archive, "progress.txt"), self.exact_text(self.progress) or "")
            self.put(self.progress, learnings.HEADING)
        return self.name(archive)

    def _beside(self, name: str) -> str:
        """Finds that file in `.ralph/`, or next to a prd.json."""
        places = [self.path(f".ralph/{name}")]
        if self.task_file.path.endswith(".json"):
            places.append(os.path.join(os.path.dirname(self.task_file.path), name))
        return next((self.name(path) for path in places if os.path.isfile(path)), "")

    def _only_our_lines_added(self) -> bool:
        before = (self.repository.git.ask("show", "HEAD:.gitignore") or "").removeprefix("\ufeff")
        changed = set(before.split()) ^ set(files.read_or_empty(self.path(".gitignore")).split())
        return changed <= set(IGNORE_LINES)

"""Guards the task file and the learnings while an agent works in the user's own checkout."""

import os

from ralph_loop.backlog.active_attempt import ActiveAttempt
from ralph_loop.core.errors import Refusal
from ralph_loop.core.text import listing
from ralph_loop.git.repository import PathSet
from ralph_loop.system import files


class Bookkeeping:
    def __init__(self, attempt: ActiveAttempt) -> None:
        self.attempt, self.workspace = attempt, attempt.workspace
        self.repository, self.task_file = attempt.repository, attempt.task_file

    def repair(self) -> bool:
        """Undoes the agent's ticks, and what its git commands did. Says if a file changed."""
        return self._undo_reverts() | self._undo_ticks()

    def to_commit(self) -> list[str]:
        """Lists the files that go into a task's commit with its tick."""
        state, users = self.attempt.state, PathSet(self.attempt.state.users_files)
        names = filter(None, {self.workspace.file, self.workspace.progress, *state.kept})
        return [name for name in names if name not in users and not name.startswith("../")]

    def _undo_reverts(self) -> bool:
        """Restores a file that is gone, or back at an older commit's text, as after `git reset`."""
        state, workspace, repaired = self.attempt.state, self.workspace, False
        texts = state.kept | ({workspace.file: state.in_place.file_text} if workspace.file else {})
        for name in (name for name in texts if workspace.exact_text(name) != texts[name]):
            common = self.repository.git.ask("merge-base", "HEAD", state.base) or state.base
            if workspace.exact_text(name) is None or self.repository.is_as_in(common, name):
                workspace.put(name, texts[name])
                repaired = True
        return repaired

    def _undo_ticks(self) -> bool:
        attempt, original = self.attempt, self.attempt.state.in_place.file_text
        try:
            undone = self.task_file.restore_marks(original)
        except Refusal as damage:
            aside = os.path.join(attempt.journal.folder, f"broken-{os.urandom(3).hex()}")
            files.replace_text(aside, self.workspace.exact_text(self.task_file.path) or "")
            self.task_file.write(original)
            text = f"{damage}\nWhat it held is kept at {aside}"
            attempt.show("Task file put back", text, "warning")
            return True
        if undone:
            self.repository.git.ask("reset", "--quiet", "--", self.workspace.file)
            text = f"Only evidence changes a task's status: {listing([task.id for task in undone])}"
            attempt.show("Marks undone", text, "warning")
        return bool(undone)

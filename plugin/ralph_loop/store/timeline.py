"""Reads a loop's checkpoints as a sequence of changes, each with its author."""

from itertools import pairwise

from ralph_loop.core.errors import Refusal
from ralph_loop.core.loop import Loop
from ralph_loop.git.carry import Carried, carry
from ralph_loop.git.checkpoints import Checkpoints
from ralph_loop.store.file_history import Author, FileHistory, Saved


class Timeline:
    def __init__(self, loop: Loop) -> None:
        self.loop, self.history = loop, FileHistory(loop)
        self.states = [Saved(0, self.history.start), *self.history.saved()]
        # A task's worktree may be gone, and its work is in the project by then.
        own = self.history.checkpoints
        self.checkpoints = Checkpoints(own.git_dir, loop.project, own.objects, own.start)

    def of_turn(self, iteration: int) -> tuple[str, str]:
        """Returns the files before and after a turn, less what others did in between."""
        self._position(iteration)
        steps = [
            (old.tree, new.tree)
            for old, new in pairwise(self.states)
            if (new.iteration, new.author) == (iteration, Author.AGENT)
        ]
        before, after = steps[0]
        for old, new in steps[1:]:
            carried = carry(self.checkpoints, old, new, after)
            after = new if carried.conflicts else carried.tree
        return self.history.work_in(before), self.history.work_in(after)

    def after(self, iteration: int) -> Carried:
        """Returns the files as that turn left them, plus what the user did at later stops."""
        position = self._position(iteration)
        tree, conflicts = self.states[position].tree, []
        for old, new in pairwise(self.states[position:]):
            if new.author is Author.USER:
                tree, more = carry(self.checkpoints, old.tree, new.tree, tree)
                conflicts += more
        return Carried(tree, conflicts)

    def _position(self, iteration: int) -> int:
        ends = {s.iteration: at for at, s in enumerate(self.states) if s.author is Author.AGENT}
        if iteration not in ends:
            last = max(ends)
            known = f"Its latest is that of iteration {last}." if last else "It has none so far."
            raise Refusal(
                f"Loop {self.loop.id} has no checkpoint of iteration {iteration}. {known}"
            )
        return ends[iteration]

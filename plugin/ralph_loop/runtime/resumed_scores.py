"""Brings the scores of a loop that optimises up to what happened while it was stopped."""

import shutil

from ralph_loop.core.loop import Loop
from ralph_loop.core.scores import Scores, Try
from ralph_loop.core.settings import Settings
from ralph_loop.store import records
from ralph_loop.store.check_runs import CheckRuns
from ralph_loop.store.file_history import WATCHED, Author, FileHistory
from ralph_loop.verify import watch


def resumed_scores(
    loop: Loop, settings: Settings, history: FileHistory, tree: str, fingerprint: str
) -> Scores | None:
    """What the user has edited meanwhile joins the best files, which are measured anew."""
    if (settings.minimize, settings.maximize) != (loop.settings.minimize, loop.settings.maximize):
        return Scores(tree=tree, iteration=loop.iteration, fingerprint=fingerprint)
    if not settings.metric:
        return None
    known, best = loop.scores, history.work_in(loop.scores.tree or history.start)
    turn = (each for each in history.saved() if each.iteration == loop.iteration)
    worked = any(x.author is Author.AGENT and history.work_in(x.tree) != best for x in turn)
    if worked and not any(each.iteration == loop.iteration for each in known.tried):
        cut_short = Try(loop.iteration, "", "It was cut short by a stop.")
        known = known._replace(tried=(*known.tried, cut_short))
    if not _trust_edits(loop, history, best, history.work_in(tree)):
        return known
    iteration = history.last().iteration  # The user may have brought back another turn.
    return known._replace(best=None, tree=tree, iteration=iteration, fingerprint=fingerprint)


def _trust_edits(loop: Loop, history: FileHistory, best: str, now: str) -> bool:
    """Keeps the user's edits from putting every later turn in doubt. Says if there are any."""
    objects, record = history.checkpoints.objects, records.of_loop(loop)
    # A turn that `undo` has brought back is still the agent's to answer for.
    undone = [each.tree for each in history.saved() if each.author is Author.UNDO]
    left = (
        history.work_in(undone[-1])
        if undone and history.last().iteration != loop.scores.iteration
        else best
    )
    edits = {change.path: change.after for change in objects.changes(left, now)}
    changed = False
    for first, path in enumerate((history.watched_file, history.first_watched_file)):
        if (old := WATCHED.read(path)) and (
            new := watch.with_users_edits(history, old, edits, record)
        ) != old:
            WATCHED.write(path, new)
            shutil.rmtree(CheckRuns(loop, bool(first)).folder, ignore_errors=True)
            changed = True
    return changed or best != now

"""The verifier of a loop that optimises: measures a turn's files against the best so far."""

import re
from collections.abc import Iterator

from ralph_loop.core import scores, scoring
from ralph_loop.core.errors import RalphError
from ralph_loop.core.loop import Loop
from ralph_loop.core.scores import Measured, Score, shown
from ralph_loop.core.settings import Settings
from ralph_loop.core.state import METRIC, Finding, Verdict
from ralph_loop.core.text import counted
from ralph_loop.git import confinement
from ralph_loop.store import records
from ralph_loop.store.best import Best
from ralph_loop.store.file_history import FileHistory
from ralph_loop.store.output import OutputLog
from ralph_loop.system import paths, processes, shells
from ralph_loop.verify import Claim, running
from ralph_loop.verify.guard import benchmarks
from ralph_loop.verify.output import Output, as_shown, failure_excerpt
from ralph_loop.verify.watch import Watch

TAIL_BYTES = 4000


class NoScore(RalphError):
    pass


class Metric:
    name = METRIC

    def applies(self, settings: Settings) -> bool:
        return bool(settings.metric)

    def verify(self, claim: Claim) -> Finding:
        """It ends with the turn's files in place, whichever it has measured last."""
        meter = Meter(claim.loop, claim.history)
        try:
            best = claim.loop.scores.best or meter.measure_best()
        except NoScore as error:
            return Finding(METRIC, Verdict.HOPELESS, str(error))
        try:
            finding = _judge(claim.loop, meter, best)
        except benchmarks.Unrestorable as error:
            return Finding(METRIC, Verdict.HOPELESS, str(error))
        meter.use(meter.new)
        return finding._replace(measured=finding.measured or Measured(None, best, meter.runs))


def _judge(loop: Loop, meter: "Meter", best: Score) -> Finding:
    if meter.history.work_in(meter.new) == meter.history.work_in(meter.old):
        return Finding(METRIC, Verdict.FAILED, "It changed no file.")
    if doubt := benchmarks.doubt(loop, meter.history, meter.old):
        return Finding(METRIC, Verdict.DOUBTFUL, doubt)
    try:
        better, new, old = meter.compare(best)
    except NoScore as error:
        return Finding(METRIC, Verdict.FAILED, str(error))
    # The start's files can be at the target and fail their checks.
    better = better or (scoring.is_at_target(loop, best) and scoring.is_at_target(loop, new))
    ahead = loop.settings.sign * (new.value - old.value) > 0
    how = "is better than" if better else "is within the noise of" if ahead else "is no better than"
    detail = f"{shown(new)} {how} {shown(old)} ({counted(meter.runs, 'run')})."
    verdict = Verdict.PASSED if better else Verdict.FAILED
    return Finding(METRIC, verdict, detail, measured=Measured(new, best, meter.runs))


class Meter:
    """Runs the metric in the working folder, which it switches between new and old files."""

    def __init__(self, loop: Loop, history: FileHistory) -> None:
        self.loop, self.history, self.best = loop, history, Best(loop, history)
        objects, self.new = history.checkpoints.objects, history.checkpoints.latest()
        # What the checks have built stays in place, since the metric may need it.
        built = {path: objects.find(self.new, path) for path in history.written_by_checks(self.new)}
        self.old = objects.edit(self.best.tree, built)
        self._of_turn = {change.path for change in objects.changes(self.old, self.new)}
        self.runs, self._in_place, self._rebuilds, self._is_first = 0, self.new, False, False

    def measure_best(self) -> Score:
        self._rebuilds = self._is_first = True
        try:
            score = scores.score_of([self.run(self.old) for _ in range(scores.START_RUNS)])
        except NoScore as error:
            why = running.stopped_by_sandbox(self.loop.settings, "It", str(error))
            raise NoScore(f"The start has no score. {error}\n{why}".strip()) from None
        finally:
            self._is_first = False
        self.use(self.new)
        self.runs, self._rebuilds = 0, False
        return score

    def compare(self, best: Score) -> tuple[bool, Score, Score]:
        """Returns whether the new files are better, their score, and that of the old."""
        values: dict[str, list[float]] = {self.new: [], self.old: []}
        new, old, sign = values[self.new], values[self.old], self.loop.settings.sign
        for tree in in_turn(self.new, self.old):
            value = self.run(tree)
            if tree == self.old and not old and self._is_stale(value, new[0], best):
                self._rebuilds = True
                self._build()
                value = self.run(tree)
            values[tree].append(value)
            if (better := scores.is_better(new, old, best, sign)) is not None:
                break
        return bool(better), scores.score_of(new), scores.score_of(old) if old else best

    def use(self, tree: str) -> None:
        if tree != self._in_place:
            self.best.switch(tree, self._in_place)
            self._in_place = tree
            if self._rebuilds:
                self._build()

    def run(self, tree: str) -> float:
        self.use(tree)
        loop, settings, self.runs = self.loop, self.loop.settings, self.runs + 1
        before, output = Watch(self.history).after, Output()
        tails = {"out": b"", "err": b""}
        with OutputLog(
            records.of_loop(loop), f"iteration {loop.iteration}: {settings.metric}"
        ) as log:

            def keep(stream: str, chunk: bytes) -> None:
                log.write(chunk)
                output.add(chunk)
                tails[stream] = (tails[stream] + chunk)[-TAIL_BYTES:]

            result = processes.run(
                shells.with_streams_apart(settings.metric),
                paths.below(loop.root, settings.metric_subfolder),
                settings.check_timeout,
                variables=loop.variables | {"PYTHONDONTWRITEBYTECODE": "1"},
                marker=loop.id,
                on_stdout=lambda chunk: keep("out", chunk),
                on_stderr=lambda chunk: keep("err", chunk),
                confinement=confinement.for_loop(loop),
            )
        self._note_output(before)
        printed = as_shown(tails["out"])
        value = scores.last_number(printed if re.search(r"\S", printed) else as_shown(tails["err"]))
        if result.problem or value is None:
            problem = result.problem or "printed no number"
            raise NoScore(
                f"`{settings.metric}` {problem}.\n\n{failure_excerpt(output.text())}".strip()
            )
        return value

    def _is_stale(self, old: float, new: float, best: Score) -> bool:
        """If the old files score as the new ones do, the metric may run what a check has built."""
        far = abs(new - best.value) > 4 * best.spread
        return bool(self.loop.settings.check) and far and abs(old - new) < abs(old - best.value)

    def _build(self) -> None:
        before = Watch(self.history).after
        for command in self.loop.settings.check:
            running.Check(self.loop, command, "to build").rerun(None)
        self._note_output(before)

    def _note_output(self, before: str) -> None:
        """A turn's code must not pass off its edits to existing files as the metric's output."""
        objects, known = self.history.checkpoints.objects, self.history.ever_written()
        self.history.note_written([
            change
            for change in objects.changes(before, Watch(self.history).after)
            if change.path not in self._of_turn
            and (self._is_first or change.path in known or not change.before)
        ])  # fmt: skip


def in_turn(new: str, old: str) -> Iterator[str]:
    """This order cancels a drift in the machine's speed, and needs half as many switches."""
    for pair in range(scores.MOST_PAIRS):
        yield from (old, new) if pair and pair % 2 == 0 else (new, old)

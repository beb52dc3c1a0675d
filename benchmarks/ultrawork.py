"""A long ultrawork loop inside real OpenCode: whether our own time and memory grow with it."""

import json
import tempfile
from contextlib import ExitStack, closing
from typing import NamedTuple

from benchmarks.common import gaps, make_files, row, settled, spread
from tests.support import opencode
from tests.support.model import DONE, REJECTED, VERIFIED, Model
from tests.support.sandbox import Sandbox, wait_for

TURNS, WINDOW, CLAIM_EVERY = 500, 50, 10
CLAIMS = TURNS // CLAIM_EVERY

# Our share of a gap lies between the host's idle event and our next prompt's arrival.
STOPWATCH = """
import { appendFileSync } from "node:fs"
export const Stopwatch = async () => {
  let idle = performance.now()
  return {
    async event({ event }) {
      if (event.type === "session.status" && event.properties.status.type === "idle")
        idle = performance.now()
    },
    async "chat.message"(_, { message }) {
      if (message.agent !== "ralph-oracle")
        appendFileSync(%s, (performance.now() - idle) / 1000 + "\\n")
    },
  }
}
"""


class Sample(NamedTuple):
    cpu_seconds: float
    memory: int


def sample(child):
    """The processor time includes that of the git commands it has run."""
    return Sample(sum(child.cpu_times()[:4]), child.memory_info().rss)


def script(model, server, project):
    """Each turn edits a file. Every tenth claims to be done, and only the last is approved."""
    samples = {}

    def work(request):
        turn = len(model.worker)
        request.body = request.text = request.user_texts = None  # the history, 500 times over
        project.write(f"src/part_0/new_{turn % 20}.py", f"turn = {turn}\n")
        if turn % WINDOW in (0, 1):
            (child,) = server.children(project)
            samples[turn] = sample(child)
        return "Working." if turn % CLAIM_EVERY else DONE

    model.play(work, oracle=[*[f"Not yet.\n{REJECTED}"] * (CLAIMS - 1), VERIFIED])
    return samples


def report(first, ours, whole, samples):
    last = first + WINDOW - 1
    plain = [turn for turn in range(first, last) if turn % CLAIM_EVERY]
    turns = f"Turns {first} to {last}"
    row(f"{turns}: our time after a turn", spread([ours[turn] for turn in plain])[1])
    row(f"{turns}: the whole gap, with OpenCode's", spread([whole[turn - 1] for turn in plain])[1])
    cpu = (samples[last].cpu_seconds - samples[first].cpu_seconds) / (last - first)
    row(f"{turns}: our processor time, claims included", f"{cpu * 1000:.1f} ms a turn")
    row(f"Our child's memory at turn {last}", f"{samples[last].memory / 1e6:.1f} MB")


def main():
    with ExitStack() as stack:
        sandbox = Sandbox(stack.enter_context(tempfile.TemporaryDirectory()))
        model = stack.enter_context(closing(Model()))
        opencode.configure(sandbox, model)
        project = settled(sandbox.project(make_files(10)))
        project.ralph("install")
        times = sandbox.folder / "times"
        sandbox.write(".config/opencode/plugins/a-stopwatch.js", STOPWATCH % json.dumps(str(times)))
        server = stack.enter_context(closing(opencode.Server(sandbox)))
        samples = script(model, server, project)
        host = opencode.Client(server, project)
        host.start(f"Build the thing --max-iterations {TURNS} --max-rejections {TURNS}", "ulw-loop")
        while len(model.worker) < TURNS:
            seen = len(model.worker)
            wait_for(lambda seen=seen: len(model.worker) > seen)
        loop = project.ended()
        assert (loop["status"], loop["iteration"], len(model.oracle)) == ("done", TURNS, CLAIMS)
        ours = [float(line) for line in times.read_text().split()]
        for first in (1, TURNS - WINDOW + 1):
            report(first, ours, gaps(model.worker), samples)
        disk = sum(path.stat().st_size for path in project.record(loop).rglob("*"))
        row("Records at the end", f"{disk / 1e6:.1f} MB")

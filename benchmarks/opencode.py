"""What the loop costs inside OpenCode 1: bytes sent to the model, and the gap between turns."""

import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks.common import gaps, make_files, row, settled, spread
from tests.support import opencode
from tests.support.model import DONE, Model
from tests.support.sandbox import Sandbox, wait_for

TASK = "Build the thing"
TURNS, ROUNDS = 30, 6

# The least plugin that can loop: at each idle it reads the reply and sends the task again.
LEAST_1 = """
export const Least = async ({ client }) => ({
  async event({ event }) {
    if (event.type !== "session.idle") return
    const path = { id: event.properties.sessionID }
    const { data } = await client.session.messages({ path, query: { limit: 1 } })
    if (data[0].parts.some((part) => part.text?.includes("DONE"))) return
    await client.session.promptAsync({ path, body: { parts: [{ type: "text", text: "%s" }] } })
  },
})
"""

# In version 2 the idle hook is the quickest place for that.
LEAST_2 = """
export default { id: "least", async setup(host) {
  await host.session.hook("experimental.idle", async ({ sessionID }) => {
    const reply = (await host.session.context({ sessionID })).at(-1)
    if (reply.content.some((part) => part.text?.includes("DONE"))) return
    await host.session.prompt({ sessionID, text: "%s" })
  })
} }
"""


class Setup:
    def __init__(self, stack, folder, model, plugin, version):
        self.model, self.plugin = model, plugin
        self.sandbox = Sandbox(folder)
        opencode.configure(self.sandbox, model, version)
        if plugin == "ours":
            self.sandbox.project().ralph("install")
        elif plugin == "least":
            least = LEAST_1 if version == 1 else LEAST_2
            self.sandbox.write(".config/opencode/plugins/least.js", least % TASK)
        self.server = stack.enter_context(closing(opencode.Server(self.sandbox, version)))

    def open(self, files):
        self.host = self.server.open(settled(self.sandbox.project(make_files(files))))

    def requests(self, turns, command=None):
        self.model.play(*["Working."] * (turns - 1), DONE)
        if command:
            self.host.start(f"{TASK} --stall-limit 0", command)
        else:
            self.host.say(self.host.session(), TASK, wait=False)
        wait_for(lambda: len(self.model.worker) == turns, seconds=300)
        self.host.rest()
        if command:
            wait_for(lambda: self.host.project.loops()[0]["status"] == "done")
        return self.model.worker

    def gaps(self):
        return gaps(self.requests(TURNS + 1, "ralph-loop" if self.plugin == "ours" else None))


def main():
    measure(version=1)


def measure(version):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        model = stack.enter_context(closing(Model()))
        # Names of one length, because the project's path is part of each request.
        bare, least, ours = (
            Setup(stack, folder / plugin[:2], model, plugin, version)
            for plugin in ("bare", "least", "ours")
        )
        bare.sandbox.projects = least.sandbox.projects = ours.sandbox.projects
        for setup in (bare, ours):
            setup.open(files=10)
        base = bare.requests(1)[0].size
        row("Added to a request with no loop", f"{ours.requests(1)[0].size - base} bytes")
        for command in ("ralph-loop", "ulw-loop"):
            first, second = ours.requests(2, command)
            row(f"Added to the first request of /{command}", f"{first.size - base} bytes")
        row("A continuation, beyond the task", f"{len(second.prompt.encode()) - len(TASK)} bytes")
        for files in (10, 5000):
            measured = {least: [], ours: []}
            for setup in measured:
                setup.open(files)
                setup.gaps()  # warms it up
            for _ in range(ROUNDS):
                for setup, found in measured.items():
                    found += setup.gaps()
            (floor, floor_text), (gap, text) = map(spread, measured.values())
            row(f"Gap at {files} files, least plugin", floor_text)
            row(f"Gap at {files} files, ralph-loop", f"{text}, {gap / floor:.2f} times the least")

"""What a trial needs from a loop tool. Each trial gets a new one, in a sandbox of its own."""

import subprocess
import tempfile
from contextlib import ExitStack, closing, suppress

import psutil

from tests.support.agents import AGENTS
from tests.support.model import Model
from tests.support.sandbox import Sandbox

TASK = "Make the tests pass"
CHECK = "node tests/sum.test.js"
FILES = {
    "sum.js": "module.exports = (a, b) => a - b\n",
    "tests/sum.test.js": 'require("assert").equal(require("../sum")(2, 3), 5)\n',
}


class Tool:
    name = "ralph-loop"
    agent = AGENTS["opencode"]
    strategies = ()  # those that can be chosen, the default first
    has_promise = has_ending = has_cancel = True
    times_gap = True
    will_be_typed_at = False
    timed_turns, long_turns = 40, 50

    def __enter__(self):
        with ExitStack() as self.stack:
            folder = self.stack.enter_context(tempfile.TemporaryDirectory())
            self.sandbox = self.stack.enter_context(closing(Sandbox(folder)))
            self.model = self.stack.enter_context(closing(Model()))
            self.project = self.sandbox.project(FILES)
            self.output = self.sandbox.folder / "output"
            (self.sandbox.folder / "tmp").mkdir()
            self.sandbox.env["TMPDIR"] = str(self.sandbox.folder / "tmp")
            self.agent.configure(self.project, self.model)
            self.prepare()
            self.stack = self.stack.pop_all()
        return self

    def __exit__(self, *failure):
        self.stack.close()

    def prepare(self):
        """Installs the tool in the sandbox."""

    def begin(self, turns, check=None, strategy=None):
        """Starts a loop of at most `turns`, and returns."""
        raise NotImplementedError

    def is_over(self):
        return self.process.poll() is not None

    def says_done(self):
        return self.project.loops()[0]["status"] == "done"

    def own_processes(self):
        raise NotImplementedError

    def requests(self):
        return self.model.worker + self.model.oracle + self.model.aside

    def launch(self, *command):
        with self.output.open("w") as output:
            self.process = subprocess.Popen(
                command,
                cwd=self.project.path,
                env=self.sandbox.env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.sandbox.spawned.append(self.process)
        self.end_later(self.process.pid)

    def end_later(self, pid):
        self.stack.callback(end_family, psutil.Process(pid))


def our_options(turns, check, strategy):
    options = [f"--max-iterations={turns}"]
    options += ["--oracle=none", f"--check={check}"] * bool(check)
    return options + [f"--strategy={strategy}"] * bool(strategy)


def end_family(process):
    """Some peers leave their agent running when they are killed."""
    with suppress(psutil.Error):
        process.suspend()
        for member in [*process.children(recursive=True), process]:
            with suppress(psutil.Error):
                member.kill()

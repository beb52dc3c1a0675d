"""Types a prompt into each real host, in the mode in which it exits when it is idle."""

import subprocess

from tests.support.sandbox import write

COMMANDS = {
    "claude": ["-p", "--permission-mode=acceptEdits", "--allowedTools=Bash",
               "--output-format=stream-json", "--verbose"],
    "codex": ["exec", "--dangerously-bypass-hook-trust", "--sandbox=workspace-write"],
    "gemini": ["--approval-mode=yolo"],
    "copilot": ["--allow-all-tools"],
}  # fmt: skip


class Session:
    def __init__(self, agent, project):
        self.agent, self.project = agent, project
        self.sigil = "$" if agent.name == "codex" else "/"

    def begin(self, text, *arguments, again=False):
        """`again` goes on in the conversation of the project's latest loop."""
        command = [self.agent.name, *COMMANDS[self.agent.name], *arguments]
        if again:
            conversation = self.project.loops()[0]["conversation"]
            command += (
                ["resume", conversation] if self.sigil == "$" else [f"--resume={conversation}"]
            )
        sandbox = self.project.sandbox
        typed = self.sigil + text[1:] if text.startswith("/") else text
        with write(sandbox.folder / f"typed {len(sandbox.spawned)}", typed).open() as stdin:
            process = subprocess.Popen(
                command + ["-"] * (self.sigil == "$"),
                cwd=self.project.path,
                env=sandbox.env | {"GEMINI_CLI_TRUST_WORKSPACE": "true"},
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
        sandbox.spawned.append(process)
        return process

    def type(self, text, *arguments, again=False):
        output = self.begin(text, *arguments, again=again).communicate(timeout=180)[0]
        print(output[-3000:])
        return output

    def outcome(self):
        loop = self.project.loops()[0]
        return loop["status"], loop["iteration"]

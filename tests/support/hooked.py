import json
import sys

from ralph_loop.hosts.hooked.dialect import HOOK_CODE
from tests.support.sandbox import write


class Hooked:
    """Plays a host that calls our hook."""

    def __init__(self, project, host="claude"):
        self.project, self.host = project, host
        self.events = (
            ("BeforeAgent", "AfterAgent") if host == "gemini" else ("UserPromptSubmit", "Stop")
        )
        self.transcript = write(project.sandbox.folder / "transcript.jsonl", "")

    def begin(self, event, **fields):
        where = {"cwd": str(self.project.path), "transcript_path": str(self.transcript)}
        payload = json.dumps({"session_id": "A"} | where | fields)
        with write(self.project.sandbox.folder / "payload", payload).open() as stdin:
            return self.project.start(
                sys.executable, "-c", HOOK_CODE, self.host, event, stdin=stdin
            )

    def call(self, event, **fields):
        hook = self.begin(event, **fields)
        answer, complaint = hook.communicate(timeout=180)
        assert (hook.returncode, complaint) == (0, "")
        return json.loads(answer or "{}")

    def start(self, options=""):
        answer = self.call(self.events[0], prompt=f"/ralph-loop Build it {options}")
        assert "started" in answer["systemMessage"]

    def goes_on(self, reply="Working.", **fields):
        """Ends a turn. Returns whether the agent is sent back to work."""
        name = "prompt_response" if self.host == "gemini" else "last_assistant_message"
        return "Build it" in json.dumps(self.call(self.events[1], **{name: reply}, **fields))

    def record(self, text):
        with self.transcript.open("a") as file:
            file.write(text)

    def outcome(self):
        loop = self.project.loops()[0]
        return loop["status"], loop["iteration"]

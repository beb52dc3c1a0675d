"""A real terminal, through a tmux server of its own."""

import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.sandbox import wait_for, which


class Terminal:
    def __init__(self, project, *command, env=None):
        self.program = which("tmux") or pytest.skip("tmux is not installed")
        self.folder = tempfile.TemporaryDirectory()  # a socket's path must be short
        self.env = project.sandbox.env | {"SHELL": which("sh")} | (env or {})
        size = ["-x", "130", "-y", "50"]
        self.tmux("new-session", "-d", *size, "-c", project.path, "env", *command)

    def __enter__(self):
        return self

    def __exit__(self, failure, *rest):
        if failure:
            print(self.screen())
        self.tmux("kill-server")
        self.folder.cleanup()

    def tmux(self, *arguments):
        command = [self.program, "-u", "-S", Path(self.folder.name, "socket"), *arguments]
        return subprocess.run(command, env=self.env, capture_output=True, text=True).stdout

    def screen(self):
        return self.tmux("capture-pane", "-p")

    def see(self, words):
        return wait_for(lambda: words in (screen := self.screen()) and screen)

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def interrupt(self):
        """Presses Esc twice, as OpenCode asks. Just after a turn starts, it drops the first."""
        for _ in range(6):
            self.press("Escape")
            with suppress(AssertionError):
                wait_for(lambda: "again to interrupt" in self.screen(), seconds=8)
                break
        self.press("Escape")

    def enter(self, text):
        end = text.strip()[-20:]
        before = self.screen()  # which may hold the same words already
        self.press("-l", "--", text)
        wait_for(lambda: (screen := self.screen()) != before and end in screen)
        self.press("Enter")

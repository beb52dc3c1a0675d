"""A throwaway home and PATH, so that nothing reaches this machine's own agents or settings."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"
SYSTEM_PATH = os.pathsep.join([str(TOOLS / "conda" / "bin"), os.environ["PATH"]])
SYSTEM_PROGRAMS = ["bash", "cat", "env", "git", "ls", "mkdir", "node", "rm", "sh", "sleep", "touch"]


def which(program):
    return shutil.which(program, path=SYSTEM_PATH)


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.03)
    return result


class Sandbox:
    def __init__(self, folder):
        self.folder = Path(folder).resolve()
        self.home = self.folder / "hôme dir"
        self.bin = self.folder / "bin"
        self.records = self.home / ".local" / "state" / "ralph-loop"
        self.vocabulary = self.home / ".cache" / "ralph-loop" / "tiktoken"
        self.bin.mkdir(parents=True)
        self.vocabulary.parent.mkdir(parents=True)
        self.vocabulary.symlink_to(TOOLS / "tiktoken")
        for name in SYSTEM_PROGRAMS:
            self.allow(name)
        (self.home / ".gitconfig").write_text(
            "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n"
        )
        self.env = {"HOME": str(self.home), "PATH": str(self.bin), "LANG": "C.UTF-8"}
        self.projects = 0
        self.spawned = []

    def close(self):
        for process in self.spawned:
            process.kill()
            process.communicate()

    def allow(self, program):
        (self.bin / program).symlink_to(
            which(program) or pytest.skip(f"{program} is not installed")
        )

    def allow_submodules(self):
        for program in ("basename", "dirname", "sed", "uname"):  # `git submodule` is a script
            self.allow(program)

    def add_host(self, name, prefix=TOOLS):
        program = prefix / "node_modules" / ".bin" / name
        assert program.exists(), "python3 tests/run.py installs the pinned hosts"
        (self.bin / name).symlink_to(program.resolve())

    def write(self, name, content):
        return write(self.home / name, content)

    def project(self, files=None, repository=True):
        self.projects += 1
        project = Project(self, self.folder / f"prøject {self.projects}")
        for name, content in (files or {"README.md": "A project.\n"}).items():
            project.write(name, content)
        if repository:
            project.git("init")
            project.commit()
        return project


class Project:
    def __init__(self, sandbox, path):
        self.sandbox = sandbox
        self.path = path

    def __truediv__(self, name):
        return self.path / name

    def write(self, name, content):
        return write(self.path / name, content)

    def run(self, *command, env=None, **options):
        return subprocess.run(
            command,
            cwd=self.path,
            env=self.sandbox.env | (env or {}),
            capture_output=True,
            text=True,
            timeout=180,
            **({"input": ""} | options),
        )

    def git(self, *arguments):
        return self.run("git", *arguments, check=True).stdout

    def commit(self):
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", "Work")

    def ralph(self, *arguments, **options):
        result = self.run(sys.executable, "-P", "-m", "ralph_loop", *arguments, **options)
        assert "Traceback" not in result.stderr, result.stderr
        assert "Unexpected " not in result.stdout + result.stderr, result.stdout + result.stderr
        return result

    def spawn(self, *arguments, env=None):
        return self.start(sys.executable, "-P", "-m", "ralph_loop", *arguments, env=env)

    def start(self, *command, env=None, stdin=subprocess.DEVNULL):
        """In the background, in a process group of its own."""
        process = subprocess.Popen(
            command,
            cwd=self.path,
            env=self.sandbox.env | (env or {}),
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.sandbox.spawned.append(process)
        return process

    def loops(self):
        return json.loads(self.ralph("status", "--json").stdout)

    def ended(self, count=1):
        """The newest loop, once there are `count` and none is running."""

        def all_ended():
            loops = self.loops()
            return len(loops) == count and all(x["status"] != "running" for x in loops) and loops[0]

        return wait_for(all_ended)

    def record(self, loop):
        return next(self.sandbox.records.glob(f"projects/*/{loop['id']}"))


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict | list):
        content = json.dumps(content)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path

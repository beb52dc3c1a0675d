"""Installs packages as a user would, outside the checkout and with no network."""

import shutil
import sys

from tests.support.sandbox import ROOT, TOOLS

OFFLINE = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": (TOOLS / "wheels").as_uri()}


def copy_of_checkout(sandbox):
    copy = sandbox.project(repository=False)
    for name in ("plugin", "hooks", "commands", "examples"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("manifest.json", "pyproject.toml", ".gitignore"):
        shutil.copy(ROOT / name, copy.path)
    copy.git("init")
    copy.commit()
    return copy


class Environment:
    def __init__(self, copy):
        self.copy = copy
        self.folder = copy.sandbox.folder / "their env"
        self.program = self.folder / "bin" / "ralph-loop"
        copy.run(sys.executable, "-m", "venv", "--without-pip", self.folder, check=True)

    def pip(self, *arguments):
        pip = [sys.executable, "-m", "pip", "--python", self.folder / "bin" / "python"]
        self.copy.run(*pip, *arguments, env=OFFLINE, check=True)

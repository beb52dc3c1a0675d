"""Rewrites the project's path to that of a copy, so that checks run there test the copy."""

import glob
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from pathlib import PurePath

from ralph_loop.system import files

_STAYS = re.compile(r"RALPH_LOOP_|GIT_|XDG_|(?:OLD)?PWD$|_$")
_FINDER_MAPPING = re.compile(r"^MAPPING\b.*", re.MULTILINE)


class Redirection:
    def __init__(self, project: str, root: str) -> None:
        self.project = project
        self.root = root
        self.spellings = [project]
        if project.startswith(home := os.path.realpath(os.path.expanduser("~")) + os.sep):
            relative = project.removeprefix(home)
            self.spellings += [f"{name}/{relative}" for name in ("~", "$HOME", "${HOME}")]
        any_spelling = "|".join(map(re.escape, self.spellings))
        self.mention = re.compile(rf"(?<![\w./-])(?:{any_spelling})(?![\w.-])")

    def redirected(self, text: str) -> str:
        return self.mention.sub(lambda _: self.root, text)

    def command(self, line: str, subfolder: str = "") -> str:
        """Redirects a command, except for installed tools that only the project has."""

        def stays(path: str) -> bool:
            relative = PurePath(os.path.normpath(path.lstrip("/")))
            folders = [f"{self.project}/{each}" for each in (relative, *relative.parents)]
            installed = (
                f.endswith("node_modules") or os.path.exists(f"{f}/pyvenv.cfg") for f in folders
            )
            return any(installed) and self.lacks(path)

        def where(mention: re.Match[str]) -> str:
            rest = re.split(r"""[\s"';&|)]""", line[mention.end() :], maxsplit=1)[0]
            return self.project if stays(rest) else self.root

        line = self.mention.sub(where, line)
        program = re.match(r"[\w.-]+(?:/[\w.-]+)+(?=\s|\Z)", line)
        if program and stays(path := os.path.normpath(os.path.join(subfolder, program[0]))):
            return shlex.quote(f"{self.project}/{path}") + line[program.end() :]
        return line

    def lacks(self, path: str) -> bool:
        """Says whether only the project has that path."""
        original, copy = f"{self.project}/{path}", f"{self.root}/{path}"
        return os.path.exists(original) and not os.path.exists(copy)

    def environment(self, environment: Mapping[str, str]) -> dict[str, str]:
        """Redirects the variables that name the project, such as an active virtual environment."""

        def moved(path: str) -> str:
            there = self.redirected(path)
            return there if os.path.exists(there) or not os.path.exists(path) else path

        return {
            name: os.pathsep.join(map(moved, value.split(os.pathsep)))
            for name, value in environment.items()
            if self.mention.search(value) and not _STAYS.match(name)
        }

    def python_path(self, programs: list[str], environment: Mapping[str, str]) -> dict[str, str]:
        """Puts the copy ahead of an editable install of the project."""
        paths = [*self._editable_installs(programs), environment.get("PYTHONPATH", "")]
        joined = os.pathsep.join(dict.fromkeys(map(self.redirected, filter(None, paths))))
        return {"PYTHONPATH": joined} if joined else {}

    def _editable_installs(self, programs: list[str]) -> Iterator[str]:
        for program in filter(None, map(shutil.which, ["python", "python3", "pytest", *programs])):
            environment = glob.escape(os.path.dirname(os.path.dirname(program)))
            packages = os.path.join(environment, "lib", "*", "site-packages")
            for path in glob.glob(os.path.join(packages, "*.pth")):
                yield from filter(self.mention.match, files.read_or_empty(path).splitlines())
            # setuptools writes a finder module in place of a plain path.
            for path in glob.glob(os.path.join(packages, "__editable__*_finder.py")):
                mapping = "".join(_FINDER_MAPPING.findall(files.read_or_empty(path)))
                folders = map(os.path.dirname, re.findall(r": '([^']+)'", mapping))
                yield from filter(self.mention.match, folders)

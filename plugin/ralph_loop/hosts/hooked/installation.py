"""Adds our hooks and commands to such a host, and takes them out again."""

import json
import os
import re
import shutil
import sys

from ralph_loop import prompts
from ralph_loop.config import manifest
from ralph_loop.core.errors import Refusal
from ralph_loop.core.loop import Loop
from ralph_loop.hosts import Diagnosis, interpreter
from ralph_loop.hosts.hooked.dialect import HOOK_CODE, Dialect, Json, TranscriptUpdate
from ralph_loop.hosts.hooked.hook_state import HookState
from ralph_loop.hosts.hooked.settings_file import SettingsFile
from ralph_loop.store import records
from ralph_loop.system import files, paths

_COMMAND_MARK = "ralph-loop doctor"
_HOOKS_OFF = re.compile(r'"(disableAllHooks)"\s*:\s*true|"(hooksConfig)"[^}]*"enabled"\s*:\s*false')


class HookedHost:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.name = dialect.name

    def found(self) -> bool:
        return shutil.which(self.name) is not None

    def installed(self, project: str | None) -> bool:
        return self.dialect.has_hooks(project)

    def install(self, project: str | None) -> str:
        settings, commands = (
            SettingsFile(self.dialect.settings_file(project)),
            self._commands(project),
        )
        for path in commands:
            if os.path.lexists(path) and _COMMAND_MARK not in files.read_or_empty(path):
                raise Refusal(f"{path} is someone else's command. Rename it, then install again.")
        stale = {path: text for path, text in commands.items() if files.read_or_empty(path) != text}
        changed = settings.put(self._hooks(project), self.dialect.settings_base)
        for path, text in stale.items():
            os.makedirs(os.path.dirname(path), exist_ok=True)
            files.replace_text(path, text)
        lines = [f"{'installed' if changed or stale else 'already installed'} in {settings.path}"]
        lines += [f"Restart {self.dialect.title}, then type {self.dialect.sigil}ralph-loop TASK"]
        lines += [
            self.dialect.still_to_do(project),
            *(self.dialect.clash(project or os.getcwd()) or ()),
        ]
        return "\n".join(filter(None, lines))

    def uninstall(self, project: str | None) -> str:
        settings = SettingsFile(self.dialect.settings_file(project))
        removed = settings.put({}, self.dialect.settings_base)
        ours = [
            path for path in self._commands(project) if _COMMAND_MARK in files.read_or_empty(path)
        ]
        for path in ours:
            os.remove(path)
        for path in [*ours, settings.path] if removed or ours else []:
            files.remove_empty_parents(path, project or os.path.expanduser("~"))
        return f"{'removed from' if removed or ours else 'not installed in'} {settings.path}"

    def diagnose(self, project: str) -> list[Diagnosis]:
        found = [self._check(scope) for scope in (None, project) if self.installed(scope)]
        for path in self.dialect.settings_in_force(project) if found else ():
            if switch := _HOOKS_OFF.search(files.read_or_empty(path)):
                found.append(
                    Diagnosis(
                        self.name,
                        f"{path} turns all hooks off",
                        f"Remove {switch[1] or switch[2]}.",
                    )
                )
        if clash := self.dialect.clash(project):
            found.append(Diagnosis(self.name, *clash))
        return found

    def interruption(self, loop: Loop) -> str:
        hook_state = HookState(records.of_loop(loop))
        return hook_state.read_new(
            self.dialect, hook_state.transcript, TranscriptUpdate(), {}
        ).interruption

    def _check(self, project: str | None) -> Diagnosis:
        settings = SettingsFile(self.dialect.settings_file(project))
        mend = f"Run: ralph-loop install {self.name}{' --project' if project else ''}"
        commands = self._commands(project).items()
        if settings.ours() != self._hooks(project) or any(
            files.read_or_empty(p) != t for p, t in commands
        ):
            problem = (
                interpreter.problem(settings.interpreter())
                or "is incomplete, or from another version"
            )
            return Diagnosis(self.name, f"{settings.path} {problem}", mend)
        to_do = self.dialect.still_to_do(project) or None
        return Diagnosis(self.name, f"installed in {settings.path}", to_do, serious=False)

    def _hooks(self, project: str | None) -> dict[str, Json]:
        wiring = manifest.load()["hosts"][self.name]
        fields = json.loads(files.read_text(paths.asset(wiring["file"])))
        words = [sys.executable, "-E", "-P", "-c", HOOK_CODE, self.name]
        return {
            event: self.dialect.hook_entry(
                fields, [*words, event, *["--project"] * bool(project)], project
            )
            for event in wiring["events"]
        }

    def _commands(self, project: str | None) -> dict[str, str]:
        found: dict[str, str] = {}
        for name, about in manifest.descriptions().items():
            body = prompts.render("command", name=name)
            found |= self.dialect.command_files(project, name, about, body)
        return found

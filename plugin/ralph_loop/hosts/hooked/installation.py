"""Adds our hooks and commands to a host, and removes them again."""

import json
import os
import re
import shutil
import sys

from ralph_loop import prompts
from ralph_loop.config import manifest
from ralph_loop.core.errors import Refusal
from ralph_loop.core.loop import Loop
from ralph_loop.hosts import Diagnosis, interpreter, probe
from ralph_loop.hosts.hooked import dialog
from ralph_loop.hosts.hooked import probe as hook_probe
from ralph_loop.hosts.hooked.dialect import HOOK_CODE, STOP, Dialect, Json, TranscriptUpdate
from ralph_loop.hosts.hooked.hook_state import HookState
from ralph_loop.hosts.hooked.settings_file import SettingsFile
from ralph_loop.store import records
from ralph_loop.system import files, jsonc, paths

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
        settings, commands = self._settings(project), self._commands(project)
        for path in commands:
            if os.path.lexists(path) and _COMMAND_MARK not in files.read_or_empty(path):
                raise Refusal(f"{path} is someone else's command. Rename it, then install again.")
        stale = {path: text for path, text in commands.items() if files.read_or_empty(path) != text}
        changed = settings.put(self._hooks(project), self.dialect.settings_base)
        for path, text in stale.items():
            os.makedirs(os.path.dirname(path), exist_ok=True)
            files.replace_text(path, text)
        dialect, done = self.dialect, "installed" if changed or stale else "already installed"
        lines = [
            f"{done} in {settings.path}",
            f"Restart {dialect.title}, then type {dialect.prefix}ralph-loop TASK",
            dialect.manual_steps(project),
            *(dialect.conflict(project or os.getcwd()) or ()),
        ]
        return "\n".join(filter(None, lines))

    def uninstall(self, project: str | None) -> str:
        settings, commands = self._settings(project), self._commands(project)
        removed = settings.put({}, self.dialect.settings_base)
        ours = [path for path in commands if _COMMAND_MARK in files.read_or_empty(path)]
        if not (removed or ours):
            return f"not installed in {settings.path}"
        for path in ours:
            os.remove(path)
        for path in [*ours, settings.path]:
            files.remove_empty_parents(path, project or os.path.expanduser("~"))
        return f"removed from {settings.path}"

    def diagnose(self, project: str) -> list[Diagnosis]:
        found = [self._check(scope) for scope in (None, project) if self.installed(scope)]
        for path in self.dialect.settings_in_force(project) if found else ():
            if switch := _HOOKS_OFF.search(jsonc.without_comments(files.read_or_empty(path))):
                fix = f"Remove {switch[1] or switch[2]}."
                found.append(Diagnosis(self.name, f"{path} turns all hooks off", fix))
        if found and self.found():
            found.append(probe.version(self.name))
            if not any(each.is_failure for each in found):
                found += hook_probe.check(self.dialect, None if self.installed(None) else project)
        if conflict := self.dialect.conflict(project):
            found.append(Diagnosis(self.name, *conflict))
        return found

    def interruption(self, loop: Loop) -> str:
        state = HookState(records.of_loop(loop))
        return state.read_new(self.dialect, state.transcript, TranscriptUpdate(), {}).interruption

    def dialog_is_answered(self, loop: Loop) -> bool:
        return dialog.is_answered(self.dialect, loop)

    def _settings(self, project: str | None) -> SettingsFile:
        return SettingsFile(
            self.dialect.settings_file(project), self.dialect.settings_have_comments
        )

    def _check(self, project: str | None) -> Diagnosis:
        settings, commands = self._settings(project), self._commands(project)
        stale = any(files.read_or_empty(path) != text for path, text in commands.items())
        if stale or settings.ours() != self._hooks(project):
            problem = interpreter.problem(settings.interpreter())
            problem = problem or "is incomplete, or from another version"
            fix = f"Run: ralph-loop install {self.name}{' --project' if project else ''}"
            return Diagnosis(self.name, f"{settings.path} {problem}", fix)
        to_do = self.dialect.manual_steps(project) or None
        return Diagnosis(self.name, f"installed in {settings.path}", to_do, serious=False)

    def _hooks(self, project: str | None) -> dict[str, Json]:
        wiring = manifest.load()["hosts"][self.name]
        fields = json.loads(files.read_text(paths.asset(wiring["file"])))
        words = [sys.executable, "-E", "-P", "-c", HOOK_CODE, self.name]
        flags = ["--project"] if project else []
        hooks = {}
        for event, kind in wiring["events"].items():
            own = fields | self.dialect.while_verifying if kind == STOP else fields
            hooks[event] = self.dialect.hook_entry(own, [*words, event, *flags], project)
        return hooks

    def _commands(self, project: str | None) -> dict[str, str]:
        found: dict[str, str] = {}
        for name, about in manifest.descriptions().items():
            body = prompts.render("command", name=name)
            found |= self.dialect.command_files(project, name, about, body)
        return found

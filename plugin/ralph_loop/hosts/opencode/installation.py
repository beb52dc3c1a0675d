"""Puts the bridge where OpenCode loads it. No settings file of the user's is touched."""

import glob
import json
import os
import re
import shutil
import sys
from contextlib import suppress
from fnmatch import fnmatchcase

from ralph_loop.agents import settings
from ralph_loop.agents.opencode import oracle, program
from ralph_loop.config import config_file, manifest
from ralph_loop.core.errors import Refusal
from ralph_loop.core.loop import Loop
from ralph_loop.hosts import Diagnosis, interpreter, probe
from ralph_loop.hosts.opencode.driver import HOST
from ralph_loop.system import files, paths

# OpenCode runs any !`command` that reaches a template, and appends the arguments to a template
# with no placeholder. A placeholder past the last word that a task can have keeps them all out.
_TEMPLATE = "ralph-loop$999999999"

_MARKER = "// ralph-loop bridge."
_SETUP = re.compile(r"^const SETUP = (.*)$", re.MULTILINE)
_OH_MY_OPENCODE = re.compile(r'^(?!\s*//).*"[^"]*\b(oh-my-open(?:code|agent))\b', re.MULTILINE)


class OpenCode:
    name = HOST

    def found(self) -> bool:
        return shutil.which("opencode") is not None

    def installed(self, project: str | None) -> bool:
        return files.read_or_empty(_bridge_file(project)).startswith(_MARKER)

    def install(self, project: str | None) -> str:
        path = _bridge_file(project)
        if not (stale := _stale(project)):
            return f"already installed in {path}"
        folder = path.removesuffix(".js")
        for other in (path, *glob.glob(os.path.join(glob.escape(folder), "index.*"))):
            if os.path.lexists(other) and not self.installed(project):
                raise Refusal(
                    f"{other} is another plugin. Rename or remove it, then install again."
                )
        for file, text in stale.items():
            os.makedirs(os.path.dirname(file), exist_ok=True)
            files.replace_text(file, text)
        return f"installed in {path}\nRestart OpenCode, then type /ralph-loop TASK"

    def uninstall(self, project: str | None) -> str:
        path = _bridge_file(project)
        if not self.installed(project):
            return f"not installed in {path}"
        for file in reversed(_bridge_files(project)):
            files.remove_if_exists(file)
            files.remove_empty_parents(file, project or os.path.dirname(_folder(None)))
        return f"removed {path}"

    def diagnose(self, project: str) -> list[Diagnosis]:
        scopes = [scope for scope in (None, project) if self.installed(scope)]
        found = [_check_bridge(scope) for scope in scopes]
        if scopes and self.found():
            found.append(probe.version(HOST))
            if not any(each.is_failure for each in found):
                found.append(_find_off_switch(project) or _check_loading(scopes[0]))
        if len(scopes) == 2:
            found.append(Diagnosis(HOST, "installed twice; the user's copy is the one in use"))
        if scopes and (plugin := _find_oh_my_opencode(project)):
            found.append(_keyword_conflict(project, *plugin))
        return found

    def interruption(self, loop: Loop) -> str:
        return ""  # The bridge reports each one.


def _folder(project: str | None) -> str:
    if project:
        return os.path.join(project, ".opencode")
    base = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return os.path.join(base, "opencode")


def _bridge_file(project: str | None) -> str:
    return os.path.join(_folder(project), "plugins", "ralph-loop.js")


def _bridge_files(project: str | None) -> dict[str, str]:
    """Maps each file to its text. The last one is what OpenCode loads, and imports the rest."""
    path, source = _bridge_file(project), paths.asset("hooks", HOST)
    modules = {
        os.path.join(path.removesuffix(".js"), name): files.read_text(os.path.join(source, name))
        for name in sorted(glob.glob("*.js", root_dir=source))
    }
    return modules | {path: _bridge().replace(f'from "./{HOST}/', 'from "./ralph-loop/')}


def _stale(project: str | None) -> dict[str, str]:
    wanted = _bridge_files(project)
    return {path: text for path, text in wanted.items() if files.read_or_empty(path) != text}


def _bridge() -> str:
    wiring = manifest.load()["hosts"][HOST]
    setup = {
        "python": sys.executable,
        "events": list(wiring["events"]),
        "commands": {
            name: {"template": _TEMPLATE, "description": description}
            for name, description in manifest.descriptions().items()
        },
        "agents": {oracle.AGENT: oracle.definition()},
    }
    source = files.read_text(paths.asset(wiring["file"]))
    return _SETUP.sub(lambda _: f"const SETUP = {json.dumps(setup)}", source)


def _check_bridge(project: str | None) -> Diagnosis:
    path = _bridge_file(project)
    fix = f"Run: ralph-loop install {HOST}{' --project' if project else ''}"
    text = files.read_or_empty(path)
    if not _stale(project):
        return Diagnosis(HOST, f"installed in {path}")
    with suppress(ValueError, LookupError, TypeError):  # An edit may have broken its SETUP line.
        if problem := interpreter.problem(json.loads(_SETUP.findall(text)[0])["python"]):
            return Diagnosis(HOST, f"{path} {problem}", fix)
    return Diagnosis(HOST, f"{path} was edited, or is from another version", fix)


def _check_loading(project: str | None) -> Diagnosis:
    """Version 1 lists our commands in its settings. Version 2 passes a call on to our Python."""
    words, proof = ["debug", "config"], _TEMPLATE
    if program.is_version_2(HOST):
        report = json.dumps({"input": {"machine": "", "sessionID": ""}})
        words = ["api", "--standalone", "POST", "/api/rpc/ralph-loop/terminal", "--data", report]
        proof = '"status":""'
    with probe.folder(project) as folder:
        result = probe.run(HOST, words, folder, variables=program.QUICK_START)
    if proof in probe.output(result):
        return probe.loaded(HOST)
    fix = "See that its settings are valid, and unset OPENCODE_PURE and OPENCODE_CONFIG_DIR."
    return probe.not_loaded(HOST, result, fix)


def _find_off_switch(project: str) -> Diagnosis | None:
    for path, text in _settings(project):
        content = settings.parse(path, text)
        for entry in settings.get(content, list, "plugins") + settings.get(content, list, "plugin"):
            if isinstance(entry, str) and entry[:1] == "-" and fnmatchcase("-ralph-loop", entry):
                return Diagnosis(HOST, f"{path} turns the loop off", f'Remove "{entry}" there.')
    return None


def _find_oh_my_opencode(project: str) -> tuple[str, str] | None:
    """Returns that plugin's name, and the settings file that loads it."""
    found = ((_OH_MY_OPENCODE.search(text), path) for path, text in _settings(project))
    return next(((match[1], path) for match, path in found if match), None)


def _settings(project: str) -> list[tuple[str, str]]:
    folders, names = (_folder(None), project, _folder(project)), ("opencode.json", "opencode.jsonc")
    found = (os.path.join(folder, name) for folder in folders for name in names)
    return [(path, files.read_or_empty(path)) for path in found]


def _keyword_conflict(project: str, plugin: str, path: str) -> Diagnosis:
    shared = {"ultrawork", "ulw"} & {word.lower() for word in config_file.keywords(project)}
    if not shared:
        return Diagnosis(HOST, f"{plugin} is loaded too, and the keywords are left to it")
    finding = f"{plugin} also answers to the keywords {' and '.join(sorted(shared))}"
    fix = f"Remove it from {path}, or put `keywords = []` in {paths.user_config()}"
    return Diagnosis(HOST, finding, fix)

import os
import shutil
import tempfile
from argparse import Namespace
from collections.abc import Iterator

from ralph_loop.agents import claude_permissions
from ralph_loop.config import layers, manifest
from ralph_loop.core.errors import RalphError
from ralph_loop.core.text import printable
from ralph_loop.git import project
from ralph_loop.hosts import Diagnosis, all_hosts
from ralph_loop.prompts import tokens
from ralph_loop.store import records
from ralph_loop.system import files, paths
from ralph_loop.system.sandbox import support
from ralph_loop.verify import all_verifiers


def run(arguments: Namespace) -> int:
    healthy = True
    for diagnosis in _examine():
        subject, finding, fix, serious = diagnosis
        mark = "ok  " if fix is None else "FIX " if serious else "note"
        print(printable(f"{mark}  {subject}: {finding}" + (f"\n      {fix}" if fix else "")))
        healthy = healthy and not diagnosis.is_failure
    return 0 if healthy else 1


def _examine() -> Iterator[Diagnosis]:
    if not shutil.which("git"):
        yield Diagnosis("git", "not on PATH", "Install git: it shows what a loop changed.")
    root = project.find(os.getcwd()) if shutil.which("git") else os.getcwd()
    checks = {"package": _package, "hosts": _hosts, "settings": _settings, "records": _records}
    checks["sandbox"] = _sandbox
    for subject, check in checks.items():
        try:
            yield from check(root)
        except RalphError as error:
            yield Diagnosis(subject, str(error), mend="")
    if tokens.has_vocabulary():
        yield Diagnosis("tokens", f"counted with {tokens.ENCODING}")
    else:
        finding = "no vocabulary, so counts are cautious estimates from bytes"
        yield Diagnosis("tokens", finding, "Run `ralph-loop install` when online.", serious=False)


def _package(root: str) -> Iterator[Diagnosis]:
    manifest.validate()
    yield Diagnosis("package", f"verifiers: {', '.join(all_verifiers())}")


def _hosts(root: str) -> Iterator[Diagnosis]:
    hosts = all_hosts().values()
    installed = [host for host in hosts if host.installed(None) or host.installed(root)]
    for host in hosts:
        if host in installed:
            yield from host.diagnose(root)
            if not host.found():
                fix = f"Install it, or run: ralph-loop uninstall {host.name}"
                yield Diagnosis(host.name, "the program is not on PATH", fix)
        elif host.found():
            fix = f"Headless loops need nothing more. For the rest: ralph-loop install {host.name}"
            yield Diagnosis(host.name, "the loop is not installed", fix, serious=False)
    if not installed and not any(host.found() for host in hosts):
        finding = f"none is on PATH ({', '.join(host.name for host in hosts)})"
        fix = "Install one, then run: ralph-loop install. Or give a loop an --agent-command."
        yield Diagnosis("hosts", finding, fix, serious=False)


def _sandbox(root: str) -> Iterator[Diagnosis]:
    bubblewrap, problem, fix = support.find()
    if not bubblewrap:
        yield Diagnosis("sandbox", f"checks are not confined: {problem}", fix, serious=False)
        return
    yield Diagnosis("sandbox", f"checks are confined by {bubblewrap.program}")
    if not bubblewrap.overlays:
        finding = "no overlays, so each project's caches start empty"
        yield Diagnosis("sandbox", finding, "They need bubblewrap 0.11 or later.", serious=False)
    if shutil.which("claude") and not claude_permissions.has_sandbox(bubblewrap=True):
        finding = "Claude Code's own sandbox needs socat, so it may run only the checks"
        yield Diagnosis("sandbox", finding, support.install_hint("socat"), serious=False)


def _settings(root: str) -> Iterator[Diagnosis]:
    layers.for_run(root, "", {}, from_github=False, runs=True)
    _, warnings, _ = layers.for_start(root, {}, layers.HEADLESS)
    found = filter(os.path.exists, [paths.user_config(), paths.project_config(root)])
    yield Diagnosis("settings", ", ".join(found) or "no config file, so the defaults")
    for warning in warnings:
        yield Diagnosis("settings", warning, mend="", serious=False)


def _records(root: str) -> Iterator[Diagnosis]:
    try:
        tempfile.TemporaryFile(dir=files.private_folder("projects")).close()
    except OSError as error:
        fix = "Make it writable, or set RALPH_LOOP_HOME to a folder that is."
        yield Diagnosis("records", f"cannot write in {paths.records()}: {error.strerror}", fix)
        return
    yield Diagnosis("records", paths.records())
    for why in records.list_loops(root)[1].values():
        yield Diagnosis("records", why, mend="")

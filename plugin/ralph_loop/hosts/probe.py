"""Runs a host's own program for `doctor`, to see whether it really loads us."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ralph_loop.config import manifest
from ralph_loop.core.errors import RalphError
from ralph_loop.core.text import headline, listing
from ralph_loop.hosts import Diagnosis
from ralph_loop.system import processes

SECONDS = 45


@contextmanager
def folder(project: str | None) -> Iterator[str]:
    """Gives the project only if we are installed there, because a host runs a project's code."""
    with tempfile.TemporaryDirectory(prefix="ralph-loop-", ignore_cleanup_errors=True) as empty:
        yield project or empty


def run(host: str, words: list[str], where: str, **options: Any) -> processes.Result:
    # Our hooks keep still inside a loop's own agent, which may be the one that runs `doctor`.
    outside = {k: v for k, v in processes.environment().items() if k != "RALPH_LOOP_ID"}
    before = processes.users_environment.set(outside)
    try:
        return processes.run([shutil.which(host) or host, *words], where, SECONDS, **options)
    except RalphError as error:
        return processes.Result(1, stderr=str(error).encode())
    finally:
        processes.users_environment.reset(before)


def output(result: processes.Result) -> str:
    text = (result.stdout + b"\n" + result.stderr).decode(errors="replace")
    return re.sub(r"\x1b\[[\d;]*m", "", text).strip()


def loaded(host: str) -> Diagnosis:
    return Diagnosis(host, "it was started, and it loads the loop")


def not_loaded(host: str, result: processes.Result, fix: str) -> Diagnosis:
    if result.stopped_for:
        return untried(host, f"it {result.stopped_for}")
    last = headline(output(result).rpartition("\n")[2], 200) if result.status else ""
    return Diagnosis(host, f"it was started, and it does not load the loop. {last}".strip(), fix)


def untried(host: str, why: str) -> Diagnosis:
    finding = f"it could not be seen to load the loop: {headline(why, 200)}"
    return Diagnosis(host, finding, mend="", serious=False)


def version(host: str) -> Diagnosis:
    tested = manifest.load()["hosts"][host]["tested"]
    with folder(None) as where:
        result = run(host, ["--version"], where)
    match = re.search(r"\d+\.\d+\.\d+(?:-[\w.]*\w)?", output(result))
    if match and match[0] in tested:
        return Diagnosis(host, f"version {match[0]}, which is tested")
    finding = f"version {match[0]} is not tested" if match else "its version is not known"
    advice = f"It may work. The loop is tested with {listing(tested)}."
    return Diagnosis(host, finding, advice, serious=False)

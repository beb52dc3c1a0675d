"""Finds out whether this system can confine a program, and what would let it."""

import os
import shutil
import sys
import tempfile
from functools import lru_cache
from typing import NamedTuple

from ralph_loop.core.errors import CannotStart
from ralph_loop.core.settings import Bubblewrap
from ralph_loop.core.text import headline
from ralph_loop.system import files, processes, programs
from ralph_loop.system.sandbox import Confinement, places

SECONDS = 20
_INSTALLERS = {
    "apt-get": "apt-get install", "dnf": "dnf install", "pacman": "pacman -S",
    "zypper": "zypper install", "apk": "apk add",
}  # fmt: skip
_UBUNTU = "kernel.apparmor_restrict_unprivileged_userns"


class Support(NamedTuple):
    bubblewrap: Bubblewrap | None
    problem: str = ""
    fix: str = ""


def find() -> Support:
    if sys.platform != "linux":
        fix = "For confinement, run ralph-loop in a Linux virtual machine, or in WSL 2."
        return Support(None, "bubblewrap needs Linux", fix)
    if not (program := programs.find("bwrap")):
        return Support(None, "bubblewrap is not installed", install_hint("bubblewrap socat"))
    return _try(program, places.kept_caches())


def install_hint(packages: str) -> str:
    installer = next(filter(shutil.which, _INSTALLERS), "apt-get")
    return f"Run: sudo {_INSTALLERS[installer]} {packages}"


@lru_cache(maxsize=4)
def _try(program: str, caches: str) -> Support:
    """Overlays need bubblewrap 0.11, and a file system that takes them."""
    problem = ""
    for overlays in (True, False):
        if not (problem := _problem(bubblewrap := Bubblewrap(program, overlays), caches)):
            return Support(bubblewrap)
    fix = "It needs user namespaces. In a container, allow them: --security-opt seccomp=unconfined"
    fix += " --security-opt apparmor=unconfined --security-opt systempaths=unconfined"
    if files.read_or_empty(f"/proc/sys/{_UBUNTU.replace('.', '/')}").strip() == "1":
        fix = f"AppArmor restricts user namespaces. Run: sudo sysctl -w {_UBUNTU}=0"
    return Support(None, f"bubblewrap cannot start here ({headline(problem, 120)})", fix)


def _problem(bubblewrap: Bubblewrap, caches: str) -> str:
    try:
        os.makedirs(caches, mode=0o700, exist_ok=True)
        folder = tempfile.mkdtemp(prefix="trial-", dir=caches)
    except OSError as error:
        return str(error)
    try:
        confinement = Confinement(bubblewrap, caches=folder, network=False)
        result = processes.run(":", os.sep, SECONDS, confinement=confinement)
        return result.problem and (result.stdout.decode(errors="replace").strip() or result.problem)
    except (CannotStart, OSError) as error:
        return str(error).rpartition("bwrap: ")[2]
    finally:
        files.remove_tree(folder)

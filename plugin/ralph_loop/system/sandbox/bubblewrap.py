"""Builds the command line that runs a program confined."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from ralph_loop.system.sandbox import GITHUB_TOKENS, UNSIGNED, Confinement
from ralph_loop.system.sandbox.mounts import Mounts

_BASE = [
    "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc",
    "--unshare-pid", "--unshare-ipc", "--die-with-parent", "--cap-drop", "ALL",
]  # fmt: skip
# root needs these to work in a project that belongs to another user. None of them lifts a mount.
_FOR_ROOT = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETFCAP", "SETGID", "SETUID"]
# The first process collects orphans, and all others have ended by the time that it has.
_FIRST_PROCESS = ["--as-pid-1", "--", "/bin/sh", "-c", '"$@"; exit', "sh"]
# A display takes keystrokes, and its socket has no file that could be hidden.
_UNSET = ("DISPLAY", "DBUS_SESSION_BUS_ADDRESS", "SSH_AUTH_SOCK")


class Prefix(NamedTuple):
    words: Sequence[str] = ()  # These go before a command.
    undo: Sequence[Callable[[], None]] = ()  # If we are killed, another process must take these.


@contextmanager
def prefix(confinement: Confinement, environment: dict[str, str]) -> Iterator[Prefix]:
    """Also changes `environment` to go with it."""
    for name in () if confinement.github_login else GITHUB_TOKENS:
        environment.pop(name, None)
    if not confinement.bubblewrap:
        yield Prefix()
        return
    mounts = Mounts(environment, confinement.bubblewrap.overlays)
    try:
        mounts.lay_out(confinement)
        words = [confinement.bubblewrap.program, *_BASE, *mounts.options()]
        for capability in _FOR_ROOT if os.geteuid() == 0 else ():
            words += ["--cap-add", f"CAP_{capability}"]
        if not confinement.network:
            words.append("--unshare-net")
        for name in _UNSET:
            environment.pop(name, None)
        given = environment.get("GIT_CONFIG_PARAMETERS", "")
        environment["GIT_CONFIG_PARAMETERS"] = f"{given} {UNSIGNED}".lstrip()
        yield Prefix([*words, *_FIRST_PROCESS], mounts.undo)
    finally:
        with ExitStack() as steps:  # One that fails does not stop the others.
            for step in mounts.undo:
                steps.callback(step)

"""Lays out the file system that a confined program sees, as options for bubblewrap."""

import glob
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from itertools import count

from ralph_loop.system import files
from ralph_loop.system.sandbox import Confinement, places, sockets

SET_ASIDE = ".blocked"
MOST_MIRRORED = 500
_READ_ONLY = "--ro-bind-try"
_MOUNT_TABLE = "/proc/self/mountinfo"
_OVERLAY_INDEX = "/sys/module/overlay/parameters/index"
_NPM_LOGIN = re.compile(r"(?im)^[^=\n]*(?:_auth|_password).*\n?")


class Mounts:
    """Each path has one mount, and a deeper one goes on top. `undo` has the steps that tidy up."""

    def __init__(self, environment: Mapping[str, str], overlays: bool) -> None:
        self.environment, self.overlays = environment, overlays
        self.undo: list[Callable[[], None]] = []
        self._mounts: dict[str, list[str]] = {}
        self._writable: list[str] = []
        self._scratch = ""
        listed = (line.split()[4] for line in files.read_or_empty(_MOUNT_TABLE).splitlines())
        self._above_mounts = {os.path.dirname(path).replace(r"\040", " ") for path in listed}

    def options(self) -> list[str]:
        ordered = sorted(self._mounts, key=len)
        return [word for path in ordered for word in (*self._mounts[path], path)]

    def lay_out(self, confinement: Confinement) -> None:
        os.makedirs(confinement.caches, mode=0o700, exist_ok=True)
        self._scratch = tempfile.mkdtemp(prefix="run-", dir=confinement.caches)
        self.undo.append(partial(files.remove_tree, self._scratch))
        self._add_throwaways()
        for path in confinement.readable:
            self._mounts[path] = [_READ_ONLY, path]
        for path in confinement.writable:
            self._allow(path)
        self._keep_caches(confinement)
        if confinement.agent in places.AGENTS:
            self._admit(places.AGENTS[confinement.agent])
        for path in places.hidden(self.environment, confinement.agent):
            self._hide(path)
        self._hide_npm_login()
        self._name_pnpm_store()
        self._filter_sockets(confinement.network)
        for path in confinement.sealed:
            self._seal(path)
            # OpenCode cannot start unless it may install its plugins' packages there.
            own = confinement.agent == "opencode" and path.endswith("/.opencode")
            if own and os.path.isdir(path):
                self._throwaway(os.path.realpath(path))
        path = confinement.git_exclude  # A link there could lead to a hidden file.
        if os.path.isfile(path) and self._resolve([path]) == [path]:
            self._mounts[path] = self._file(files.read_or_empty(path) + ignore_rules(confinement))

    def _add_throwaways(self) -> None:
        """Lets a program write in the home and the temporary folders, until it ends."""
        for path in {*self._resolve("~ $TMPDIR"), *map(os.path.realpath, ["/tmp", "/var/tmp"])}:
            if os.path.isdir(path) and path != os.sep:
                self._throwaway(path)
        for path in filter(os.path.isdir, self._resolve("$XDG_RUNTIME_DIR")):
            self._mounts[path] = ["--perms", "0700", "--tmpfs"]

    def _throwaway(self, folder: str) -> None:
        if self._takes_overlay(folder):
            self._mounts[folder] = ["--overlay-src", folder, "--tmp-overlay"]
            return
        # With no overlay, only new names can be written.
        self._mounts[folder] = ["--tmpfs"]
        for entry in sorted(os.scandir(folder), key=_age)[:MOST_MIRRORED]:
            link = entry.is_symlink() and ["--symlink", os.readlink(entry.path)]
            self._mounts.setdefault(entry.path, link or [_READ_ONLY, entry.path])

    def _takes_overlay(self, folder: str) -> bool:
        """An overlay cannot show what is mounted below its folder."""
        return self.overlays and not any(_within(each, [folder]) for each in self._above_mounts)

    def _allow(self, path: str) -> None:
        self._mounts[path] = ["--bind", path]
        self._writable.append(path)

    def _keep_caches(self, confinement: Confinement) -> None:
        """Sends what is written to a cache into the project's own copy of it."""
        wanted = dict.fromkeys(self._resolve(places.CACHES), True)
        if self.overlays:
            # An agent that we do not know may keep its login and conversations under its name.
            name = "" if confinement.agent in places.AGENTS else confinement.agent
            own = [f"~/.{name}", f"$XDG_CONFIG_HOME/{name}", f"$XDG_DATA_HOME/{name}"]
            more = self._resolve([*places.ENVIRONMENTS.split(), *(own if name else [])])
            wanted = dict.fromkeys(more, False) | wanted
        kept, caches = [*self._writable], confinement.caches
        # With this setting two overlays cannot share a folder, and an agent's outlasts a check's.
        if confinement.agent and files.read_or_empty(_OVERLAY_INDEX).startswith("Y"):
            caches = os.path.join(caches, "agent")
        os.makedirs(fresh := os.path.join(caches, "new"), exist_ok=True)
        self._mounts[fresh] = ["--bind", fresh]
        for path in sorted(wanted, key=len):
            if not _within(path, kept) and self._keep(path, caches, wanted[path]):
                kept.append(path)

    def _keep(self, path: str, caches: str, may_start_empty: bool) -> bool:
        name, exists = files.digest(os.fsencode(path)), os.path.isdir(path)
        private = os.path.join(caches, "" if exists else "new", name)
        if exists and self._takes_overlay(path):
            os.mkdir(work := os.path.join(self._scratch, name))
            mount = ["--overlay-src", path, "--overlay", private, work]
        elif exists and may_start_empty:
            self._make_room(path)
            mount = ["--bind", private]
        elif not os.path.lexists(path) and self._make_room(path):
            mount = ["--symlink", private]  # A link costs far less time than a mount.
        else:
            return False
        if not os.path.lexists(private):
            os.mkdir(private)
        self._mounts[path] = mount
        return True

    def _make_room(self, path: str) -> bool:
        """Lets files be made beside `path`, as cargo makes its lock. Says whether it could."""
        folder = os.path.dirname(path)
        while not os.path.isdir(folder):
            folder = os.path.dirname(folder)
        if self._kind_at(folder) in (_READ_ONLY, "") and _within(folder, self._resolve("~")):
            self._throwaway(folder)
        return self._kind_at(folder) not in (_READ_ONLY, "")

    def _kind_at(self, path: str) -> str:
        """Returns the option that mounts the folder in which `path` lies."""
        while path not in self._mounts and path != os.sep:
            path = os.path.dirname(path)
        return self._mounts.get(path, [""])[0]

    def _admit(self, agent: places.AgentHome) -> None:
        """Opens an agent's own folder, all but its settings and the scripts that they may name."""
        os.makedirs(folder := self._resolve(agent.state)[-1], mode=0o700, exist_ok=True)
        self._allow(folder)
        programs = [each.name for each in os.scandir(folder) if places.is_program(each.path)]
        for name in [*agent.settings.split(), *programs]:
            path = os.path.join(folder, name)
            if name.endswith("/"):  # It fills some of these itself at each start.
                os.makedirs(path := os.path.realpath(path), exist_ok=True)
                self._pin_parents(path)
                self._throwaway(path)
            else:
                self._seal(path)
        for path in filter(os.path.isdir, self._resolve(agent.others)):
            self._throwaway(path)

    def _hide(self, path: str) -> None:
        if path not in self._writable:
            self._mounts[path] = ["--tmpfs"] if os.path.isdir(path) else self._file("")

    def _hide_npm_login(self) -> None:
        """Its file also names the registry, so only the lines that log in are taken out."""
        for path in self._resolve("~/.npmrc $NPM_CONFIG_USERCONFIG"):
            if _NPM_LOGIN.search(text := files.read_or_empty(path)):
                self._mounts[path] = self._file(_NPM_LOGIN.sub("", text))

    def _name_pnpm_store(self) -> None:
        """pnpm would start a new store in the project, which is now a mount of its own."""
        store, folder = self._resolve("$XDG_DATA_HOME/pnpm/store $XDG_CONFIG_HOME/pnpm")
        if os.path.isdir(store):
            for name, line in (("rc", f"store-dir={store}"), ("config.yaml", f"storeDir: {store}")):
                text = files.read_or_empty(path := os.path.join(folder, name))
                if "store" not in text and self._make_room(path):
                    self._mounts[path] = self._file(f"{text}\n{line}\n")

    def _filter_sockets(self, network: bool) -> None:
        for path, is_open in sockets.find(self.environment).items():
            # No socket works through an overlay, so only those that are bound need a cover.
            if is_open and network:
                self._mounts[path] = [_READ_ONLY, path]
            elif self._kind_at(path) in (_READ_ONLY, ""):
                self._mounts[path] = self._file("")

    def _seal(self, entry: str) -> None:
        path = entry.rstrip("/")
        if os.path.islink(path):  # A link cannot be mounted on, so it is put back afterwards.
            self.undo.append(partial(_restore_link, path, os.readlink(path)))
        path = self._resolve([path])[0]
        if not _within(path, self._writable) or self._kind_at(path) == _READ_ONLY:
            return
        if not os.path.lexists(path):
            if not (entry.endswith("/") and os.access(os.path.dirname(path), os.W_OK)):
                self.undo.append(partial(set_aside, path))
                return
            os.makedirs(path, exist_ok=True)
            self.undo.append(partial(remove_if_empty, path))  # Only the user can fill it.
        self._pin_parents(path)
        self._mounts[path] = [_READ_ONLY, path]

    def _pin_parents(self, path: str) -> None:
        """A folder that is mounted cannot be renamed, to put another in its place."""
        while (path := os.path.dirname(path)) not in self._mounts and _within(path, self._writable):
            self._mounts[path] = ["--bind-try", path]

    def _file(self, text: str) -> list[str]:
        path = os.path.join(self._scratch, f"file-{files.digest(text.encode())}")
        if not os.path.exists(path):
            files.replace_text(path, text, durable=False)
        return ["--ro-bind", path]

    def _resolve(self, table: str | Iterable[str]) -> list[str]:
        return places.resolve(table, self.environment)


def ignore_rules(confinement: Confinement, more: Iterable[str] = ()) -> str:
    """Has git overlook what is sealed. `git stash -u` would stop halfway, unable to remove it."""
    root = confinement.writable[0]
    found = [*filter(os.path.lexists, confinement.sealed), *more]
    names = (path[len(root) :].rstrip("/") for path in found if path.startswith(f"{root}/"))
    return "".join(f"\n{glob.escape(name)}" for name in names if not name.startswith("/.git/"))


def _within(path: str, folders: Iterable[str]) -> bool:
    return any(path == folder or path.startswith(f"{folder}/") for folder in folders)


def _age(entry: os.DirEntry[str]) -> float:
    with suppress(OSError):  # It has just gone.
        return -entry.stat(follow_symlinks=False).st_mtime
    return 0


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def remove_if_empty(path: str) -> None:
    with suppress(OSError):  # It is absent, or a folder that holds something.
        if not _is_folder(path) and not os.lstat(path).st_size:
            os.remove(path)
        elif _is_folder(path) and not any(names for _, _, names in os.walk(path)):
            for folder, _, _ in os.walk(path, topdown=False):
                os.rmdir(folder)


def set_aside(path: str) -> None:
    """Removes an empty placeholder. Anything else that has appeared gets a harmless name."""
    remove_if_empty(path)
    # A new repository may stay. A link to another would open that one to the next program.
    if os.path.lexists(path) and not (path.endswith("/.git") and _is_folder(path)):
        names = (f"{path}{SET_ASIDE}{f'-{n}' if n > 1 else ''}" for n in count(1))
        os.rename(path, next(name for name in names if not os.path.lexists(name)))


def _restore_link(path: str, target: str) -> None:
    if not (os.path.islink(path) and os.readlink(path) == target):
        set_aside(path)
        os.symlink(target, path)

"""Codex's permission profiles, which hide credentials from the commands in its own sandbox."""

import glob
import json
import os
import re
from collections.abc import Iterable, Sequence

from ralph_loop.agents import Json, settings
from ralph_loop.core.loop import Loop
from ralph_loop.core.settings import Sandbox
from ralph_loop.system import files, paths, processes, shells
from ralph_loop.system.sandbox import places

Layers = list[tuple[str, Json]]

_SYSTEM_CONFIG = "/etc/codex/config.toml"
_MARKERS = "project_root_markers"
_DENY = ("deny", "none")


def for_worker(loop: Loop) -> tuple[str, ...]:
    """Returns the options that add our hidden places to the user's own settings.

    There are none if the user has named a sandbox. While any path is denied, Codex lets no command
    out of its sandbox, whatever an allow rule says.
    """
    arguments, root = loop.settings.agent_arg, loop.root
    if loop.settings.sandbox_mode is Sandbox.OFF or names_sandbox(arguments) or not hidden():
        return ()
    named = [f"{_home()}/{name}.config.toml" for name in _values(arguments, "-p", "--profile")]
    layers = [*users_settings(), *map(_read, named)]
    folders = [paths.below(root, each) for each in paths.subfolders_down_to(loop.subfolder)]
    trusted = any(is_trusted(layers, each) for each in (loop.project, *folders))
    own = [os.path.join(each, ".codex") for each in folders if trusted]
    layers += [_read(os.path.join(each, "config.toml")) for each in own]
    layers += [("", _setting(each)) for each in _values(arguments, "-c", "--config")]
    profile, theirs = _base(layers, root)
    needed = [path for path, access in theirs.items() if access not in _DENY]
    needed += [root] if loop.subfolder else []  # A worktree lies among our records.
    denied = (path for place in hidden() for path in _sparing(place, needed))
    profile["filesystem"] |= denying(denied)
    config = selecting("ralph-loop-worker", profile)
    if loop.subfolder and not any(_MARKERS in each for _, each in layers):
        # It now seeks AGENTS.md from inside its sandbox, which puts an empty .git in the subfolder.
        config[_MARKERS] = [f"../{os.path.basename(root)}/{loop.subfolder}"]
    return tuple(options(config))


def _sparing(place: str, needed: list[str]) -> list[str]:
    """Returns the place, or else its entries that are not needed. A denial hides all below it."""

    def is_needed(path: str) -> bool:
        return any(f"{each}/".startswith(f"{path}/") for each in needed)

    if not is_needed(place):
        return [place]
    entries = [] if place in needed else glob.glob(f"{glob.escape(place)}/*", include_hidden=True)
    return sorted(path for path in entries if not is_needed(path))


def _base(layers: Layers, root: str) -> tuple[Json, dict[str, str]]:
    """Returns a profile like the user's sandbox, and the access that the user gave to paths."""
    choosing = (
        each for _, each in layers[::-1] if {"default_permissions", "sandbox_mode"} & {*each}
    )
    name = settings.get(next(choosing, {}), str, "default_permissions")
    if name and not name.startswith(":"):
        return {"extends": name, "filesystem": {}}, access_in(layers, root)
    # Under a profile it ignores this table.
    table: Json = {}
    for _, each in layers:
        table |= settings.get(each, dict, "sandbox_workspace_write")
    writable = [
        each for each in settings.get(table, list, "writable_roots") if isinstance(each, str)
    ]
    closed = {":slash_tmp": "exclude_slash_tmp", ":tmpdir": "exclude_tmpdir_env_var"}
    profile = {
        "extends": ":workspace",
        "workspace_roots": dict.fromkeys(writable, True),
        "network": {"enabled": settings.get(table, bool, "network_access")},
        "filesystem": {place: "read" for place, key in closed.items() if table.get(key)},
    }
    return profile, dict.fromkeys(map(_real, writable), "write")


def hidden() -> list[str]:
    """On Windows its usual sandbox cannot deny reading, and would then run no command."""
    return places.hidden(processes.environment(), "codex") if shells.IS_POSIX else []


def names_sandbox(arguments: Sequence[str]) -> bool:
    return bool(_values(arguments, "-s", "--sandbox"))


def users_settings() -> Layers:
    return [_read(_SYSTEM_CONFIG), _read(os.path.join(_home(), "config.toml"))]


def rules() -> str:
    return "\n".join(map(files.read_or_empty, glob.glob(f"{glob.escape(_home())}/rules/*.rules")))


def is_trusted(layers: Layers, folder: str) -> bool:
    return settings.last(layers, "projects", folder, "trust_level") == "trusted"


def denied_in(layers: Layers, root: str) -> list[str]:
    return [path for path, access in access_in(layers, root).items() if access in _DENY]


def access_in(layers: Layers, root: str) -> dict[str, str]:
    """Maps each path that the user's profile names, or one that it extends, to its access."""
    name, seen = settings.last(layers, "default_permissions"), set()
    found: dict[str, str] = {}
    while name and name not in seen:
        seen.add(name)
        for _, layer in layers[::-1]:
            table = settings.get(layer, dict, "permissions", name, "filesystem")
            for base, access in table.items():
                folder = root if base.endswith("_roots") else base
                below = access if isinstance(access, dict) else {"": access}
                for path in below:
                    found.setdefault(_real(os.path.join(folder, path)), str(below[path]))
        name = settings.last(layers, "permissions", name, "extends")
    return found


def denying(denied: Iterable[str]) -> Json:
    """Codex takes a path with [, * or ? for a pattern, so such a home folder is written as ~."""
    home = places.home(processes.environment())
    if re.search(r"[][*?]", home):
        denied = (re.sub(f"^{re.escape(home)}/", "~/", path) for path in denied)
    return dict.fromkeys(denied, "deny")


def selecting(name: str, profile: Json) -> Json:
    return {"default_permissions": name, f"permissions.{name}": profile}


def options(config: Json) -> list[str]:
    return [f"--config={key}={_toml(config[key])}" for key in config]


def _home() -> str:
    return os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex")


def _read(path: str) -> tuple[str, Json]:
    return "", settings.parse(path, files.read_or_empty(path))


def _real(path: str) -> str:
    path = os.path.expanduser(path)
    return os.path.realpath(path) if os.path.isabs(path) else os.path.normpath(path)


def _values(arguments: Sequence[str], short: str, long: str) -> list[str]:
    option = rf"(?:^|\0)(?:{short}[=\0]?|{long}[=\0])([^\0]+)"
    return re.findall(option, "\0".join(arguments))


def _setting(text: str) -> Json:
    """Reads KEY=VALUE. A value that is no TOML counts as a string."""
    key, _, value = text.partition("=")
    return settings.parse(".toml", text) or settings.parse(".toml", f"{key}={_toml(value.strip())}")


def _toml(value: object) -> str:
    if not isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    return "{" + ",".join(f"{_toml(key)}={_toml(item)}" for key, item in value.items()) + "}"

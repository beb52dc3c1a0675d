"""Locates ralph-loop's records, cache, config files and assets."""

import os


def _user_folder(variable: str, default: str, on_windows: str) -> str:
    base = os.environ.get(variable) or (os.name == "nt" and os.environ.get(on_windows))
    return os.path.join(base or os.path.expanduser(default), "ralph-loop")


def records() -> str:
    if chosen := os.environ.get("RALPH_LOOP_HOME"):
        return os.path.abspath(os.path.expanduser(chosen))
    return _user_folder("XDG_STATE_HOME", "~/.local/state", "LOCALAPPDATA")


def projects() -> str:
    return os.path.join(records(), "projects")


def link_file(host: str, conversation: str) -> str:
    """Returns the file that holds the path, within `projects()`, of that conversation's loop."""
    name = conversation.encode(errors="replace").hex()[-200:]
    return os.path.join(records(), "conversations", f"{host}-{name}")


def cache() -> str:
    return _user_folder("XDG_CACHE_HOME", "~/.cache", "LOCALAPPDATA")


def user_config() -> str:
    return os.path.join(_user_folder("XDG_CONFIG_HOME", "~/.config", "APPDATA"), "config.toml")


def project_config(project: str) -> str:
    return os.path.join(project, ".ralph-loop.toml")


def subfolders_down_to(subfolder: str) -> list[str]:
    """Lists the project's folders that may hold a config file, from its root, which is ""."""
    names = subfolder.split("/") if subfolder else []
    return ["/".join(names[:depth]) for depth in range(len(names) + 1)]


def below(root: str, subfolder: str) -> str:
    return os.path.normpath(os.path.join(root, subfolder))


def asset(*parts: str) -> str:
    """Locates a file from `hooks/`, `commands/` or `manifest.json`, in a wheel or a checkout."""
    package = os.path.dirname(os.path.dirname(__file__))
    packed = os.path.join(package, "_assets")
    root = packed if os.path.isdir(packed) else os.path.dirname(os.path.dirname(package))
    return os.path.join(root, *parts)

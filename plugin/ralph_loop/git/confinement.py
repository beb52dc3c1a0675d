"""The confinement of a project's code: where it may write, and what must stay as it is."""

import glob
import os
import re
from collections.abc import Iterator

from ralph_loop.core.loop import Loop
from ralph_loop.core.settings import Sandbox, Settings
from ralph_loop.core.state import HEADLESS
from ralph_loop.git.refs import common_folder, git_folder
from ralph_loop.git.runner import Git
from ralph_loop.system import files, paths, processes
from ralph_loop.system.sandbox import Confinement, places

# git takes commands from these, or learns from them where its configuration is.
_IN_GIT_FOLDER = ("config", "config.worktree", "commondir", "gitdir")
_OURS = ("git", "git-lfs", "gh", "gpg", "ssh", "go", "node", "sh", "bash")


def for_loop(loop: Loop, root: str = "") -> Confinement | None:
    """With a `root`, that copy of the files is written in place of the loop's own."""
    live = loop.settings.agent if loop.owner.host == HEADLESS else loop.owner.host
    if loop.owner.host == HEADLESS and loop.settings.sandbox_mode is Sandbox.FULL:
        live = ""
    confinement = for_folder(loop.settings, loop.root, loop.project, loop.subfolder, live or "")
    if not (confinement and root):
        return confinement
    return confinement._replace(writable=(root,), readable=confinement.writable, sealed=())


def for_folder(
    settings: Settings, root: str, project: str, subfolder: str = "", live: str = ""
) -> Confinement | None:
    """`root` is the project, or a worktree that we made of it.

    The `live` agent runs unconfined meanwhile, and could load settings as soon as they appear.
    """
    if settings.sandbox_mode is Sandbox.OFF:
        return None
    folders = [paths.below(root, each) for each in paths.subfolders_down_to(subfolder)]
    names = [name + "/" * (agent == live) for name, agent in places.PROJECT_FOLDERS.items()]
    names += [*places.PROJECT_FILES, os.path.basename(paths.project_config(""))]
    sealed = [os.path.join(folder, name) for folder in folders for name in names]
    sealed += _run_unconfined(settings, root, folders[-1])
    writable = [root]
    if common := common_folder(project):
        writable.append(common)
        controls = list(_controls(root, common))
        if root != project:  # Other tasks' worktrees come and go while it runs.
            writable.append(own := os.path.realpath(git_folder(root)))
            sealed.append(f"{common}/worktrees")
            theirs = [p for p in controls if p.startswith(sealed[-1]) and os.path.dirname(p) != own]
            controls = [p for p in controls if p not in theirs or os.path.exists(p)]
        sealed += [*controls, *_configured(root)]
    elif not os.path.lexists(link := os.path.join(root, ".git")):
        sealed.append(link)
    # An overlay must not serve two tasks at once, and a worktree's caches go when it does.
    caches = kept_caches(project) if root == project else f"{root}.caches"
    return Confinement(
        settings.bubblewrap, tuple(writable), sealed=tuple(sealed), caches=caches,
        git_exclude=common and f"{common}/info/exclude",
    )  # fmt: skip


def kept_caches(project: str) -> str:
    return os.path.join(places.kept_caches(), files.digest(os.fsencode(project)))


def _run_unconfined(settings: Settings, root: str, folder: str) -> list[str]:
    """Lists the places in the project from which we would run a program with the user's rights."""
    search = processes.environment().get("PATH", "").split(os.pathsep)
    inside = [each for each in map(os.path.abspath, search) if f"{each}/".startswith(f"{root}/")]
    found = [os.path.join(each, name) for each in inside for name in (*_OURS, *places.AGENTS)]
    words = re.findall(r"""[^\s"';&|()]+""", f"{settings.notify} {settings.oracle_command}")
    named = (os.path.join(start, word) for word in words for start in (root, folder))
    return found + [path for path in named if os.path.isfile(path) and places.is_program(path)]


def _controls(root: str, folder: str) -> Iterator[str]:
    """Lists the controls of a git folder, and of the worktrees and submodules in it."""
    if os.path.isfile(link := os.path.join(root, ".git")):
        yield link
    yield from (os.path.join(folder, name) for name in _IN_GIT_FOLDER)
    if not os.path.exists(f"{folder}/commondir"):
        yield f"{folder}/hooks/"
    inner = glob.glob(f"{glob.escape(folder)}/worktrees/*/")
    for parent, names, contents in os.walk(f"{folder}/modules"):
        if "HEAD" in contents:
            inner.append(parent)
            names.clear()
    for each in inner:
        tree = (
            Git(each).ask("config", "--file=config", "core.worktree") if "/modules/" in each else ""
        )
        yield from _controls(os.path.join(each, tree) if tree else root, os.path.normpath(each))


def _configured(root: str) -> Iterator[str]:
    """Lists the folder of hooks and the included files that git's configuration names."""
    pattern = r"^(core\.hookspath|include(if\..*)?\.path)$"
    listing = Git(root).ask("config", "-z", "--show-origin", "--type=path", "--get-regexp", pattern)
    fields = (listing or "").split("\0")
    for origin, entry in zip(fields[::2], fields[1::2], strict=False):
        key, _, path = entry.partition("\n")
        if key != "core.hookspath":
            yield os.path.join(root, os.path.dirname(origin.removeprefix("file:")), path)
        elif os.path.normpath(hooks := os.path.join(root, path)) != root:
            # husky's generated hooks only call those beside their folder.
            yield os.path.join(hooks.removesuffix("/_"), "")

"""Makes a loop's private git directory, and takes its first checkpoint.

The directory starts from a copy of the project's index, so that a file which git knows to be
unchanged is neither read nor stored again.
"""

import glob
import json
import os
import shutil
from collections.abc import Callable

from ralph_loop.core.errors import Refusal
from ralph_loop.git import checkpoints, nested_excludes, runner
from ralph_loop.git.checkpoints import Checkpoints
from ralph_loop.git.objects import SUBMODULE, ObjectStore
from ralph_loop.git.project import is_repository
from ralph_loop.system import files

MAX_UNCOMMITTED_FILES = 100_000
# This covers the tracked files that cannot be borrowed, such as those of submodules.
TRACKED_BYTES = 256 << 20

_COPIED_SETTINGS = r"^core\.(excludesfile|ignorecase|precomposeunicode|symlinks|autocrlf)$"
_SETTINGS = f"""
[core]
autocrlf = false
bare = false
checkStat = default
fileMode = {files.HAS_MODES}
hooksPath = {os.devnull}
ignoreStat = false
quotePath = false
sparseCheckout = false
splitIndex = false
trustctime = true
untrackedCache = true
[status]
showUntrackedFiles = all
"""
_NO_CONVERSION = "* -text -crlf -filter -ident -working-tree-encoding\n"
_FALSE = ("false", "no", "off", "0")


def begin(git_dir: str, root: str, store: str) -> Checkpoints:
    """Returns the checkpoints, with their `start`. `store` is the project's folder of objects."""
    project = runner.Git(root)
    # A directory that is being upgraded keeps the exclude rules from its loop's start.
    is_new = not os.path.exists(os.path.join(git_dir, "HEAD"))
    queries = ("--show-object-format", "--git-dir", "--git-common-dir")
    listing = project.start("config", "-z", "--get-regexp", _COPIED_SETTINGS)
    facts = is_repository(root) and project.ask("rev-parse", *queries)
    algorithm, *folders = facts.split("\n") if facts else ["sha1"]
    settings = dict(entry.partition("\n")[::2] for entry in runner.split(listing(b"").stdout))
    converts_all = settings.get("core.autocrlf", "false").lower() not in _FALSE
    converted = _find_converted(project, converts_all) if folders else list
    _create(git_dir, algorithm, settings)
    made = Checkpoints(git_dir, root, ObjectStore(os.path.join(store, algorithm), algorithm))
    made.objects.write("tree", b"")  # git takes this one for granted, and never writes it.

    unreliable = []
    if folders:
        own, common = (os.path.join(root, folder) for folder in folders)
        _borrow(git_dir, own, common)
        if is_new and os.path.isfile(exclude := os.path.join(common, "info", "exclude")):
            shutil.copyfile(exclude, os.path.join(git_dir, "info", "exclude"))
        unreliable = [*_unreliable_entries(made.git), *converted()]
    if unreliable:
        made.git.update_index(unreliable, "--force-remove", "--stdin")
    # With nothing to borrow from, git writes every tree to our store, where we can read it.
    alone = made.git.with_variables(GIT_ALTERNATE_OBJECT_DIRECTORIES="")
    indexed = alone.text("write-tree", "--missing-ok")
    edits = made.read(indexed, unreliable, TRACKED_BYTES)[0]
    nested_excludes.copy(git_dir, root, (path for path in edits if not edits[path]))
    made.move_base(tracked := made.objects.edit(indexed, edits), edits)

    if len(paths := made.differing()) > MAX_UNCOMMITTED_FILES:
        raise Refusal(
            f"{root} holds more than {MAX_UNCOMMITTED_FILES:,} uncommitted files. "
            "Commit them, or list what is generated in .gitignore."
        )
    edits = made.read(tracked, paths, checkpoints.TOTAL_BYTES)[0]
    nested_excludes.copy(git_dir, root, (path for path in edits if not edits[path]))
    made.start = made.objects.edit(tracked, edits)
    made.move_base(made.start, edits)
    return made


def _create(git_dir: str, algorithm: str, settings: dict[str, str]) -> None:
    options = ("--quiet", "--bare", "--template=", f"--object-format={algorithm}")
    os.makedirs(os.path.join(git_dir, "info"), exist_ok=True)
    runner.PrivateGit(git_dir).run("init", *options)
    # These are copies, so that what the agent sets later cannot hide a change from us.
    copied = [
        f"{name.removeprefix('core.')} = {json.dumps(value or 'true', ensure_ascii=False)}\n"
        for name, value in settings.items()
        if value or name != "core.excludesfile"
    ]
    with open(os.path.join(git_dir, "config"), "ab") as config:
        config.write(os.fsencode(f"[core]\n{''.join(copied)}{_SETTINGS}"))
    files.replace_text(os.path.join(git_dir, "info", "attributes"), _NO_CONVERSION, durable=False)


def _borrow(git_dir: str, own: str, common: str) -> None:
    alternates = os.path.join(git_dir, "objects", "info", "alternates")
    files.replace_text(alternates, os.path.join(common, "objects"), durable=False)
    for name in [*glob.glob("index", root_dir=own), *glob.glob("sharedindex.*", root_dir=own)]:
        shutil.copy2(os.path.join(own, name), git_dir)  # git relies on the index's time.


def _unreliable_entries(private: runner.Git) -> list[str]:
    """Lists submodules, files in conflict, and those whose edits git is told to overlook."""
    entries = private.entries("ls-files", "-z", "-v", "--stage")
    return [each.partition("\t")[2] for each in entries if each[0] != "H" or each[2:8] == SUBMODULE]


def _find_converted(project: runner.Git, converts_all: bool) -> Callable[[], list[str]]:
    """Starts to list the files whose content in git may differ from that on disk."""
    with_filter = ":(exclude,attr:!filter !ident !working-tree-encoding)"
    filtered = project.start("ls-files", "-z", with_filter)
    text = "." if converts_all else ":(exclude,attr:!text !eol !crlf)"
    options = ("-lzaF", "--no-color", "--no-recurse-submodules")
    with_crlf = project.start("grep", *options, "-e", "\r", "--", text)
    return lambda: runner.split(filtered(b"").stdout + with_crlf(b"").stdout)

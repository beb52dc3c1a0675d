"""Works out how files were on disk from what git stored of them, after filters and conversions."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ralph_loop.git import runner
from ralph_loop.git.checkpoint_setup import TRACKED_BYTES
from ralph_loop.git.checkpoints import FILE_BYTES, Checkpoints
from ralph_loop.git.objects import Edits, Entry

# With these, a scratch index leaves no trace in the repository.
_OPTIONS = (*runner.NO_HOOKS, "-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false")


def recover(
    made: Checkpoints, git: runner.Git, blobs: Mapping[str, Entry], sizes: Mapping[str, int]
) -> tuple[set[str], Edits]:
    """Returns the paths that git finds unchanged, and stores the others as it would write them.

    `sizes` has the sizes that the files had on disk, where known. A file that git cannot write,
    because a filter fails or the blob is gone, is in neither result.
    """
    with tempfile.TemporaryDirectory(dir=made.git_dir) as scratch:
        git = git.with_variables(GIT_INDEX_FILE=os.path.join(scratch, "index"))
        lines = runner.join([f"{entry.mode} {entry.id}\t{path}" for path, entry in blobs.items()])
        git.run(*_OPTIONS, "update-index", "-z", "--index-info", stdin=lines)
        listing = git.ask(*_OPTIONS, "ls-files", "-z", "--modified")
        changed = [*blobs] if listing is None else runner.split(listing)
        folder = os.path.join(os.path.realpath(scratch), "files")
        checkout = ("checkout-index", f"--prefix={folder}/", "-z", "--stdin")
        git.ask(*_OPTIONS, *checkout, stdin=runner.join(changed))
        for path in sizes.keys() & changed:
            _fit_line_ends(Path(folder, path), sizes[path])
        stored = Checkpoints(made.git_dir, folder, made.objects).read("", changed, TRACKED_BYTES)[0]
    return blobs.keys() - changed, {path: entry for path, entry in stored.items() if entry}


def _fit_line_ends(file: Path, size: int) -> None:
    """Gives a file the line ends that make it that size. An editor's may differ from git's."""
    if file.is_symlink() or not file.is_file():
        return
    if size != file.stat().st_size <= FILE_BYTES:
        with_lf = file.read_bytes().replace(b"\r\n", b"\n")
        for content in (with_lf, with_lf.replace(b"\n", b"\r\n")):
            if len(content) == size:
                file.write_bytes(content)

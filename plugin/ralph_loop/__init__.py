"""Keeps a coding agent working until the job is provably done.

The names of `ralph_loop.api` are the public interface, and can be imported from here. They load
on first use, because every hook call passes through this file.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ralph_loop.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if name[:1].isupper() or name in ("run", "hookimpl", "__all__"):
            return getattr(__import__("ralph_loop.api").api, name)
        raise AttributeError(name)

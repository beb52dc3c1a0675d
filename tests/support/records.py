import os

from ralph_loop.runtime import launch
from ralph_loop.system import identity


def start(project, task="Build it", conversation="one", pid=None, **options):
    """Records a real loop that nothing drives."""
    owner = identity.identify("opencode", conversation, pid or os.getpid(), {})
    seat = launch.DriverContext(owner, "", lambda settings, project: launch.Validated(settings))
    return launch.start(str(project.path), task, options, seat).record

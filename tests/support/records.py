import os

from ralph_loop.runtime import launch, liveness


def start(project, task="Build it", conversation="one", pid=None, **options):
    """Records a real loop that nothing drives."""
    owner = liveness.identify("opencode", conversation, pid or os.getpid(), {})
    seat = launch.DriverContext(owner, "", lambda settings, project: launch.Validated(settings))
    return launch.start(str(project.path), task, options, seat).record

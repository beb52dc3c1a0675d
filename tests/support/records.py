import os

from ralph_loop import launch, owners


def start(project, task="Build it", conversation="one", pid=None, **options):
    """Records a real loop that nothing drives."""
    owner = owners.identify("opencode", conversation, pid or os.getpid(), {})
    seat = launch.Seat(owner, "", lambda settings, project: launch.Vetted(settings))
    return launch.start(str(project.path), task, options, seat).record

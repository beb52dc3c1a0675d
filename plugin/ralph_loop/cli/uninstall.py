from argparse import Namespace

from ralph_loop.cli import install
from ralph_loop.hosts import all_hosts

configure = install.configure


def run(arguments: Namespace) -> int:
    project = install.scope(arguments)
    installed = [host for host in all_hosts().values() if host.installed(project)]
    hosts = install.named_hosts(arguments) or installed
    if not hosts:
        print(f"Nothing is installed for this {'project' if project else 'user'}.")
    return install.for_each(hosts, lambda host: host.uninstall(project))

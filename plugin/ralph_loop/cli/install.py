import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from ralph_loop.config import manifest
from ralph_loop.core.errors import Refusal
from ralph_loop.git.project import find_for_loop
from ralph_loop.hosts import Host, all_hosts
from ralph_loop.prompts import tokens
from ralph_loop.system.debug import explain


def configure(parser: ArgumentParser) -> None:
    names = " ".join(all_hosts())
    parser.add_argument("hosts", nargs="*", metavar="HOST", help=f"{names} (default: those found)")
    parser.add_argument("--project", action="store_true", help="for this project alone")


def run(arguments: Namespace) -> int:
    manifest.validate()
    project = scope(arguments)
    hosts = named_hosts(arguments) or [host for host in all_hosts().values() if host.found()]
    if not hosts:
        raise Refusal(
            f"No host was found on PATH ({', '.join(all_hosts())}). "
            "Install one, or name it: ralph-loop install opencode"
        )
    status = for_each(hosts, lambda host: host.install(project))
    for host in hosts:
        if not host.found():
            print(f"{host.name} itself is not on PATH yet.")
    if project:
        print("These files name this machine's Python, so keep them out of version control.")
    if not tokens.has_vocabulary():
        print(f"Fetching the token vocabulary (at most {tokens.DOWNLOAD_SECONDS} s)...")
        if not tokens.fetch_vocabulary():
            print("It could not be fetched. Loops work without it, on cautious token counts.")
    return status


def for_each(hosts: list[Host], action: Callable[[Host], str]) -> int:
    """Runs `action` on each host, even if an earlier one fails. Returns the exit status."""
    status = 0
    for host in hosts:
        try:
            print(f"{host.name}: " + action(host).replace("\n", "\n  "))
        except Exception as error:
            print(f"{host.name}: {explain(error)}", file=sys.stderr)
            status = error.exit_status if isinstance(error, Refusal) else 1
    return status


def scope(arguments: Namespace) -> str | None:
    return find_for_loop(os.getcwd()) if arguments.project else None


def named_hosts(arguments: Namespace) -> list[Host]:
    known = all_hosts()
    names = dict.fromkeys(name.lower() for name in arguments.hosts)
    for name in names:
        if name not in known:
            raise Refusal(f"{name} is not a host of this version. Choose from: {', '.join(known)}")
    return [known[name] for name in names]

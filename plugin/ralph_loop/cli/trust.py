import os
from argparse import ArgumentParser, Namespace

from ralph_loop import places
from ralph_loop.cli import shared
from ralph_loop.settings import config, trust
from ralph_loop.tree.project import find_for_loop


def configure(parser: ArgumentParser) -> None:
    pass


def run(arguments: Namespace) -> int:
    shared.refuse_inside_loop("trust")
    project = find_for_loop(os.getcwd())
    commands = trust.commands_in(config.read(places.project_config(project)))
    if not commands:
        print("This project's files name no commands, so there is nothing to approve.")
        return 0
    trust.approve(project, commands)
    print(f"Approved for {project}, in exactly these words:\n{trust.show(commands)}")
    return 0

import os
from argparse import ArgumentParser, Namespace

from ralph_loop.backlog import runner_field
from ralph_loop.backlog.task_file import TaskFile
from ralph_loop.cli import shared
from ralph_loop.config import config_file, trust
from ralph_loop.core.errors import Refusal
from ralph_loop.core.text import printable
from ralph_loop.git import project as projects
from ralph_loop.system import paths


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", metavar="FILE", help="a task file in an unusual place")


def run(arguments: Namespace) -> int:
    shared.refuse_inside_loop("trust")
    project = projects.find_for_loop(os.getcwd())
    subfolder, commands = projects.subfolder(project, os.getcwd()), []
    for folder in paths.subfolders_down_to(subfolder):
        path = paths.project_config(paths.below(project, folder))
        commands += trust.commands_in(config_file.read(path))
    if (
        task_file := TaskFile(arguments.file)
        if arguments.file
        else TaskFile.find(project, subfolder)
    ):
        try:
            commands += trust.commands_in(runner_field.options(task_file.read().runner))
        except Refusal as refusal:
            print(f"Skipped: {printable(str(refusal))}")
    if not commands:
        print("This project's files name no commands, so there is nothing to approve.")
        return 0
    trust.approve(project, commands)
    print(f"Approved for {project}, in exactly these words:\n{trust.show(commands)}")
    return 0

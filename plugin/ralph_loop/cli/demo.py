import os
import shlex
import sys
import tempfile
from argparse import ArgumentParser, Namespace

from ralph_loop.agents import demo
from ralph_loop.cli import driving
from ralph_loop.runtime import headless, launch

INTRODUCTION = """\
The agent in this demo is SCRIPTED: there is no model, key or network.
The temporary project, its tests and the loop that judges the agent are real.
"""
CLOSING = """
The agent stopped early, claimed a false "done" and weakened a test.
Each time it was sent back. It was done once the tests that failed
at the start passed as they were written.

With your own agent:  ralph-loop run "TASK" --check auto
Inside your agent:    ralph-loop install"""


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--report", metavar="FILE", help="also write the loop's report there")


def run(arguments: Namespace) -> int:
    print(INTRODUCTION)
    pause = "1.2" if sys.stdout.isatty() else "0"
    programs, python = os.path.split(sys.executable)
    os.environ["PATH"] = os.pathsep.join(
        [programs, *os.get_exec_path()]
    )  # This keeps commands short.
    options: dict[str, object] = {
        "agent_command": shlex.join([python, "-P", "-m", "ralph_loop.agents.demo", pause]),
        "check": [f"{python} -B -m unittest"],
        "max_iterations": 10,
    }
    with tempfile.TemporaryDirectory(prefix="ralph-loop-demo-") as folder:
        project = os.path.join(folder, "leap-years")
        os.mkdir(project)
        demo.write(project, demo.FILES)
        # The user's settings do not apply, and nothing is left among their records.
        os.environ.update(RALPH_LOOP_HOME=os.path.join(folder, "records"), XDG_CONFIG_HOME=folder)
        os.environ["GIT_CEILING_DIRECTORIES"] = os.path.realpath(folder)
        launched = launch.start(project, demo.TASK, options, headless.context())
        status = driving.drive(launched)
        if arguments.report:
            from ralph_loop.cli.report import write
            from ralph_loop.ui import report

            print(f"\nIts report: {write(report.of_loop(launched.record), arguments.report)}")
    if status == 0:
        print(CLOSING)
    return status

"""Runs the benchmarks with only loopback for a network, and prints one Markdown table."""

import argparse
import importlib
import os
import pkgutil
import platform
import re
import signal
import subprocess
import sys
import traceback
from pathlib import Path

import psutil
import pytest

from benchmarks.common import row
from benchmarks.peers import install
from tests.support.agents import AGENTS

FOLDER = Path(__file__).parent


def discover():
    """Each module here that has a `main`."""
    names = [found.name for found in pkgutil.iter_modules([FOLDER]) if found.name[0] != "_"]
    modules = {name: importlib.import_module(f"benchmarks.{name}") for name in names}
    return {name: module.main for name, module in modules.items() if hasattr(module, "main")}


def parse(known):
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"only these: {', '.join(known)}")
    parser.add_argument(
        "--official", type=Path, metavar="FOLDER", help="the official Claude Code plugin"
    )
    parser.add_argument(
        "--agent",
        action="append",
        choices=AGENTS,
        default=[],
        help="only this, in `warm` and `warm_memory`",
    )
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"no benchmark {unknown[0]}; there are {', '.join(known)}")
    if options.official and not (options.official / ".claude-plugin").is_dir():
        parser.error(f"{options.official} is not a Claude Code plugin")
    return options


def hardware():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    git = subprocess.check_output(["git", "--version"], text=True).split()[2]
    return (
        f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}, "
        f"{psutil.virtual_memory().total / 1e9:.0f} GB, {platform.system()}, "
        f"Python {platform.python_version()}, git {git}"
    )


def run(name, benchmark):
    """Whether it ran to its end. One that fails does not cost the others their figures."""
    row(f"**{name}**", "")
    try:
        benchmark()
    except (Exception, pytest.skip.Exception) as error:  # the sandbox skips if a program is missing
        traceback.print_exc()
        row("FAILED", type(error).__name__)
        return False
    return True


def main():
    benchmarks = discover()
    options = parse(list(benchmarks))
    names = options.names or list(benchmarks)
    if not options.inside:
        install.install_missing(install.VERSIONS if "peers" in names else [])
        install.install_missing(["ralphify", "ralphy-cli"] if "warm" in names else [])
        sealed = ["-m", "tests.support.offline", "-m", "benchmarks", "--inside"]
        os.execv(sys.executable, [sys.executable, *sealed, *sys.argv[1:]])
    if options.official:
        os.environ[install.OFFICIAL_VARIABLE] = str(options.official.resolve())
    os.environ[install.AGENTS_VARIABLE] = " ".join(options.agent)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that hosts are closed
    row("What", "Figure")
    print("|---|---|")
    row("Hardware", hardware())
    finished = [run(name, benchmarks[name]) for name in names]
    return 0 if all(finished) else 1


sys.exit(main())

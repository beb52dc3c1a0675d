"""Installs the pinned peers in the user's cache. None of their code runs while it does."""

import os
import subprocess
import sys
import venv
from pathlib import Path

import psutil

PYPI = {"ralphify": "0.3.0"}
NPM = {"ralphy-cli": "4.7.2", "oh-my-opencode": "3.17.15"}
VERSIONS = PYPI | NPM
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ralph-loop-benchmarks")

AGENTS_VARIABLE = "BENCHMARK_AGENTS"
OFFICIAL_VARIABLE = "BENCHMARK_OFFICIAL_PLUGIN"
OFFICIAL_NEEDS = ["awk", "date", "grep", "head", "jq", "mv", "perl", "sed", "tail", "tr"]


def is_sealed():
    """Peers run only where loopback is the whole network."""
    return [name for name, link in psutil.net_if_stats().items() if link.isup] == ["lo"]


def official_plugin():
    return os.environ.get(OFFICIAL_VARIABLE) if is_sealed() else None


def folder_of(name):
    return CACHE / f"{name}-{VERSIONS[name]}"


def is_installed(name):
    return (folder_of(name) / "ready").exists()


def install(name):
    folder = folder_of(name)
    if name in PYPI:
        venv.create(folder, with_pip=True, symlinks=True)
        command = [folder / "bin" / "python", "-m", "pip", "install", "--only-binary=:all:"]
        command += ["--quiet", "--disable-pip-version-check", f"{name}=={PYPI[name]}"]
    else:
        folder.mkdir(parents=True, exist_ok=True)
        command = ["npm", "install", "--prefix", folder, "--ignore-scripts", "--no-audit"]
        command += ["--no-fund", "--loglevel=error", f"{name}@{NPM[name]}"]
    if subprocess.call(command, stdout=sys.stderr) == 0:
        (folder / "ready").touch()


def install_missing(names):
    for name in names:
        if not is_installed(name):
            print(f"Installing {name} in {folder_of(name)}", file=sys.stderr)
            install(name)

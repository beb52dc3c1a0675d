import math
import os
import random
import tempfile

import pytest
from hypothesis import HealthCheck, settings

from ralph_loop.prompts import tokens
from tests.support.confined import Trial
from tests.support.model import Model
from tests.support.sandbox import Sandbox

QUICK_WITH_FILES = {"test_changes", "test_records", "test_settings", "test_stored"}

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=18, help="in the chaos tests, in all")
    parser.addoption("--seeds", type=int, default=6, help="for each seeded test with real files")


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(metafunc.config.getoption("seeds")))
    if "dice" in metafunc.fixturenames:  # three kinds of process, and three kills a round
        rounds = range(math.ceil(metafunc.config.getoption("kills") / 9))
        metafunc.parametrize("dice", [random.Random(seed) for seed in rounds], ids=map(str, rounds))


def pytest_collection_modifyitems(items):
    for item in items:
        if "hosts" in item.path.relative_to(item.config.rootpath).parts:
            item.add_marker(pytest.mark.real_host)
        elif "sandbox" not in item.fixturenames or item.path.stem in QUICK_WITH_FILES:
            item.add_marker(pytest.mark.quick)


@pytest.fixture
def sandbox(tmp_path, monkeypatch):
    """Seals this process as well as those that it starts."""
    sandbox = Sandbox(tmp_path)
    for name in list(os.environ):
        if name.startswith(("XDG_", "RALPH_", "GIT_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", sandbox.env["HOME"])
    monkeypatch.setenv("PATH", sandbox.env["PATH"])
    tokens._load.cache_clear()
    yield sandbox
    sandbox.close()


@pytest.fixture
def project(sandbox):
    return sandbox.project()


@pytest.fixture
def model():
    model = Model()
    yield model
    model.close()


@pytest.fixture
def trial(project):
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(project, folder)
        yield trial
        trial.close()

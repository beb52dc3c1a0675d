import sys

import pytest

from tests.support.sandbox import write


@pytest.fixture
def sandbox(sandbox):
    """With the test runners on its PATH."""
    for program in ("make", "npm", "true"):
        sandbox.allow(program)
    for name, arguments in {"python": "", "pytest": "-P -m pytest"}.items():
        launcher = f'#!/bin/sh\nexec "{sys.executable}" {arguments} "$@"\n'
        write(sandbox.bin / name, launcher).chmod(0o755)
    sandbox.env |= {
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_PLUGINS": "pytest_cov.plugin",
        "npm_config_update_notifier": "false",
        "TMPDIR": str(sandbox.folder / "tmp"),
    }
    (sandbox.folder / "tmp").mkdir()
    return sandbox

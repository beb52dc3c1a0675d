import re
import sys
from pathlib import Path

from ralph_loop.system import debug
from tests.support.sandbox import write

BUG = """
from ralph_loop import cli
from ralph_loop.store import records
records.list_loops = lambda *_: {}["missing\\nkey"]
raise SystemExit(cli.main(["status"]))
"""


def test_a_bug_gives_one_line_and_a_log_with_the_traceback_and_versions(project):
    result = project.run(sys.executable, "-c", BUG)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert line.startswith("ralph-loop: Unexpected KeyError")
    log = Path(re.search(r"details in (.*)\)$", line)[1]).read_text()
    for part in ("Traceback", "cli/status.py", "ralph-loop-plugin 0.", f"Python {sys.version[:4]}"):
        assert part in log


def test_only_the_latest_logs_are_kept(sandbox):
    for number in range(debug.KEPT_LOGS + 5):
        write(sandbox.records / "logs" / f"19990101-{number:06}.log", "")
    path = debug.log(ValueError()).removeprefix("details in ")
    assert Path(path).exists()
    assert len(list(sandbox.records.glob("logs/*.log"))) == debug.KEPT_LOGS


def test_with_nowhere_to_write_the_error_is_still_told(sandbox):
    write(sandbox.records, "a file in the way")
    assert "Unexpected ValueError: odd (no log could" in debug.explain(ValueError("odd"))

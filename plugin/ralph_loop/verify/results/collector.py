"""Asks each kind of test runner for its results through the environment, and reads them."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from xml.etree.ElementTree import ParseError

from ralph_loop.system import files, processes
from ralph_loop.verify.guard import kinds
from ralph_loop.verify.results import reports
from ralph_loop.verify.results.printed import Printed
from ralph_loop.verify.results.reports import Gathered

MOST_SELECTED = 100  # For more tests than this, all are run.


class Collector:
    def __init__(self, scratch: str, root: str, folder: str, only: Collection[str]) -> None:
        """`scratch` is an empty folder. Where the runner allows it, `only` those tests run."""
        self.scratch, self.root, self.folder = scratch, root, folder
        self.only = sorted(only) if len(only) <= MOST_SELECTED else []
        self.results = Gathered(root)
        self.printed = Printed(self.results)
        self._request = os.path.join(scratch, "request.json")

    def variables(self, command: str, environment: Mapping[str, str]) -> dict[str, str]:
        """Returns what to add to the check's `environment`."""
        hooks = os.path.join(os.path.dirname(__file__), "hooks")
        for name in ("sitecustomize.py", "preload.cjs", "mocha.cjs"):
            shutil.copyfile(os.path.join(hooks, name), os.path.join(self.scratch, name))
        preload = json.dumps(os.path.join(self.scratch, "preload.cjs"), ensure_ascii=False)
        # This one stays in force only if the check sets PYTHONPATH itself, and so loses our hook.
        junit = shlex.quote(f"--junitxml={os.path.join(self.scratch, 'pytest.xml')}")
        settings = (os.path.join(self.folder, name) for name in kinds.PYTEST_SETTINGS)
        if re.search("junit-?xml", command + "".join(map(files.read_or_empty, settings))):
            junit = ""  # The user's own report must stay where it is.
        added = {
            "RALPH_LOOP_RESULTS": "1",
            "PYTHONPATH": os.pathsep.join(
                filter(None, [self.scratch, environment.get("PYTHONPATH")])
            ),
            "PYTEST_ADDOPTS": f"{junit} {environment.get('PYTEST_ADDOPTS', '')}".strip(),
            "NODE_OPTIONS": f"--require {preload} {environment.get('NODE_OPTIONS', '')}".strip(),
            "GOFLAGS": self._go_flags(environment),
        }
        before = {name: (added[name], environment.get(name)) for name in added}
        files.replace_text(
            self._request, json.dumps({"only": self.only, "variables": before}), durable=False
        )
        return added

    def finish(self, command: str) -> Gathered:
        self.printed.close()
        readers = {".results": reports.read_hook_report, ".jest": reports.read_jest_report}
        found = [
            (readers.get(os.path.splitext(e.name)[1]), e.path) for e in os.scandir(self.scratch)
        ]
        if not (self.results.tests or any(read for read, _ in found)):
            named = (
                os.path.join(self.folder, w) for w in re.findall(r"""[^\s"'=]+\.xml\b""", command)
            )
            paths = {*named, *reports.xml_files(self.scratch), *reports.xml_files(self.root)}
            found = [(reports.read_junit, path) for path in {*map(os.path.realpath, paths)}]
        began = os.stat(self._request).st_mtime_ns
        for read, path in found:
            # A report that is cut short or of another shape adds nothing. The exit status counts.
            with suppress(OSError, ValueError, LookupError, TypeError, ParseError, StopIteration):
                if (
                    read
                    and (info := os.stat(path)).st_mtime_ns >= began
                    and info.st_size < reports.MAX_BYTES
                ):
                    read(path, self.results)
        return self.results

    def _go_flags(self, environment: Mapping[str, str]) -> str:
        """With the `test.` prefix a flag reaches only `go test`, and not `go vet` or `go list`."""
        flags = environment.get("GOFLAGS", "")
        if not flags and (go := shutil.which("go", path=environment.get("PATH"))):
            # The variable would hide what `go env -w` has saved. The root folder has no go.mod.
            flags = processes.run(
                [go, "env", "GOFLAGS"], os.path.abspath(os.sep), 20
            ).stdout.decode(errors="replace")
        names = {name.rpartition("::")[2].partition("/")[0] for name in self.only}
        selects = names and all(re.fullmatch(r"(?:Test|Example|Fuzz)\w*", name) for name in names)
        chosen = (
            f"-test.run=^({'|'.join(sorted(names))})$" if selects and "run" not in flags else ""
        )
        return " ".join([*flags.split(), "-test.v", *chosen.split()])

"""OpenCode 1 and 2."""

import json
import os
import re
import secrets
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from ralph_loop.agents import Invocation, Job, Json, JsonReader
from ralph_loop.agents.opencode import oracle, plugins, program, server
from ralph_loop.agents.opencode.output import USAGE_FILE, Reader
from ralph_loop.core.errors import RalphError
from ralph_loop.system import paths, processes, relay

_CONFIG = "OPENCODE_CONFIG_CONTENT"
_SLASH_COMMAND = re.compile(r"/([\w:-]+)(?:\s+(.*))?", re.DOTALL)

_Call = tuple[list[str], str, dict[str, str]]  # These are the command, stdin and the variables.


class OpenCode:
    name = "opencode"
    reports_cost = True

    def __init__(
        self, program: str = name, variant: str = "", worker_rules: Sequence[oracle.Rule] = ()
    ) -> None:
        """A loop inside OpenCode hands its own program, variant and rules on to its oracle."""
        self.program, self.variant, self.worker_rules = program, variant, list(worker_rules)

    def invoke(self, job: Job) -> Invocation:
        second, config = program.is_version_2(self.program), _users_config()
        if not second:
            experimental = {"continue_loop_on_deny": True} | config.get("experimental", {})
            config["experimental"] = experimental
        command, stdin, variables = (self._serve if _takes_server(job) else self._run)(job, second)
        if job.read_only:
            config, sealed = oracle.configure(job.start, config, self.worker_rules)
            variables |= sealed | program.QUICK_START
        if job.read_only and job.start and not second:
            variables["RALPH_LOOP_SEALED"] = json.dumps(list(plugins.to_seal(job.start)))
        if second or job.read_only or _takes_server(job):
            plugin = Path(paths.asset("hooks", "opencode", "headless")).as_uri()
            key = "plugins" if "plugins" in config else "plugin"
            config[key] = [*config.get(key, []), plugin]
        # OpenCode reads the paths in {file:...} from the raw text, so nothing is escaped.
        variables[_CONFIG] = json.dumps(config, ensure_ascii=False)
        return Invocation(command, stdin, variables)

    def reader(self, job: Job) -> JsonReader:
        if not _takes_server(job):
            return Reader(job, self.program)
        return (server.Client2 if program.is_version_2(self.program) else server.Client1)(job)

    def _serve(self, job: Job, second: bool) -> _Call:
        command = [shutil.which(self.program) or self.program, "serve", "--hostname=127.0.0.1"]
        command += ["--port=0", *["--stdio"] * second]
        password = secrets.token_hex()
        variables = dict.fromkeys(server.PASSWORDS, password) | {
            "OPENCODE_SERVER_USERNAME": "opencode",
            relay.LOGIN: f"opencode:{password}",
            "RALPH_LOOP_VARIABLES_FILE": os.path.join(job.scratch, server.VARIABLES_FILE),
        }
        if not (second or program.QUICK_START.keys() & processes.environment().keys()):
            variables |= program.QUICK_START | {"RALPH_LOOP_QUICK_START": "1"}
        return [sys.executable, "-I", "-S", relay.__file__, *command], "", variables

    def _run(self, job: Job, second: bool) -> _Call:
        command, prompt, variables = [self.program, "run", "--format", "json"], job.prompt, {}
        # A conversation with no title costs a model call to name it.
        command += job.option("--session", job.conversation) or ["--title", program.TITLE]
        if second:
            # Otherwise the shared service would do the work, and go on after a cancel.
            model = job.model and "#".join(filter(None, [job.model, self.variant]))
            command += ["--standalone", *job.option("--model", model)]
            variables["RALPH_LOOP_USAGE_FILE"] = job.write(USAGE_FILE, "")
        else:
            command += [*job.option("--model", job.model), *job.option("--variant", self.variant)]
            if slash := _SLASH_COMMAND.fullmatch(prompt):
                command, prompt = [*command, "--command", slash[1]], slash[2] or ""
        if job.read_only:
            command += ["--agent", oracle.AGENT]
        elif job.yolo:
            command += ["--auto"]
        return [*command, *job.arguments], prompt, variables


def _takes_server(job: Job) -> bool:
    """The user's arguments are options of `opencode run`."""
    return not (job.read_only or job.arguments or _SLASH_COMMAND.fullmatch(job.prompt))


def _users_config() -> Json:
    try:
        return dict(json.loads(processes.environment().get(_CONFIG) or "{}"))
    except (ValueError, TypeError):
        raise RalphError(f"{_CONFIG} must be a plain JSON object. Fix or unset it.") from None

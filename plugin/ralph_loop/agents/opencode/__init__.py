"""OpenCode 1 and 2, through `opencode run`."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from ralph_loop.agents import Invocation, Job, Json
from ralph_loop.agents.opencode import oracle, program
from ralph_loop.agents.opencode.output import USAGE_FILE, Reader
from ralph_loop.core.errors import RalphError
from ralph_loop.system import paths, processes

_CONFIG = "OPENCODE_CONFIG_CONTENT"
_SLASH_COMMAND = re.compile(r"/([\w:-]+)(?:\s+(.*))?", re.DOTALL)


class OpenCode:
    name = "opencode"
    reports_cost = True

    def __init__(
        self, program: str = name, variant: str = "", worker_rules: Sequence[oracle.Rule] = ()
    ) -> None:
        """A loop inside OpenCode hands its own program, variant and rules on to its oracle."""
        self.program, self.variant, self.worker_rules = program, variant, list(worker_rules)

    def invoke(self, job: Job) -> Invocation:
        second, prompt = program.is_version_2(self.program), job.prompt
        command = [self.program, "run", "--format", "json"]
        # A conversation with no title costs a model call to name it.
        command += job.option("--session", job.conversation) or ["--title", program.TITLE]
        config, variables = _users_config(), dict[str, str]()
        if second:
            # Otherwise the shared service would do the work, and go on after a cancel.
            model = job.model and "#".join(filter(None, [job.model, self.variant]))
            command += ["--standalone", *job.option("--model", model)]
            variables["RALPH_LOOP_USAGE_FILE"] = job.write(USAGE_FILE, "")
        else:
            command += [*job.option("--model", job.model), *job.option("--variant", self.variant)]
            experimental = {"continue_loop_on_deny": True} | config.get("experimental", {})
            config["experimental"] = experimental
            if slash := _SLASH_COMMAND.fullmatch(prompt):
                command, prompt = [*command, "--command", slash[1]], slash[2] or ""
        if job.read_only:
            command += ["--agent", oracle.AGENT]
            config, sealed = oracle.configure(job.start, config, self.worker_rules)
            variables |= sealed | program.QUICK_START
        elif job.yolo:
            command += ["--auto"]
        if second or job.read_only:
            plugin = Path(paths.asset("hooks", "opencode", "headless")).as_uri()
            key = "plugins" if "plugins" in config else "plugin"
            config[key] = [*config.get(key, []), plugin]
        # OpenCode reads the paths in {file:...} from the raw text, so nothing is escaped.
        variables[_CONFIG] = json.dumps(config, ensure_ascii=False)
        return Invocation([*command, *job.arguments], prompt, variables)

    def reader(self, job: Job) -> Reader:
        return Reader(job, self.program)


def _users_config() -> Json:
    try:
        return dict(json.loads(processes.environment().get(_CONFIG) or "{}"))
    except (ValueError, TypeError):
        raise RalphError(f"{_CONFIG} must be a plain JSON object. Fix or unset it.") from None

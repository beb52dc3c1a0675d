"""Calls of GitHub's API, and of other programs that need the network."""

import json
import os
import re
import shutil
from collections.abc import Callable
from typing import Any

from ralph_loop.core.errors import RalphError, Refusal
from ralph_loop.core.text import headline
from ralph_loop.processes import OUT, Process, errand
from ralph_loop.verify.output import Output

Json = dict[str, Any]

CALL_SECONDS = 600
RETRY_SECONDS = (1, 5, 30, 120)

_PLAIN = {"GH_FORCE_TTY": "", "CLICOLOR_FORCE": "0", "GH_DEBUG": "", "GIT_TERMINAL_PROMPT": "0"}
_PASSING = re.compile(
    r"HTTP (?:5\d\d|429)|error: (?:5\d\d|429)|rate limit|timed out|timeout|EOF|error connecting"
    r"|connection (?:reset|refused|closed)|could(?: not|n't) (?:resolve|connect)|hung up",
    re.IGNORECASE,
)


class CallFailed(RalphError):
    def __init__(self, program: str, complaint: str) -> None:
        super().__init__(f"{program} failed: {headline(complaint, 500)}")
        self.complaint = complaint
        self.code = int(found[1]) if (found := re.search(r"HTTP (\d{3})", complaint)) else 0


class Network:
    def __init__(self, folder: str, wanted: Callable[[], bool] | None = None) -> None:
        """Without `wanted` a person is waiting, and a passing error is tried again only once."""
        self.folder = folder
        self.wanted = wanted or (lambda: True)
        self._waits = RETRY_SECONDS if wanted else RETRY_SECONDS[:1]

    def run(self, *command: str, stdin: str = "", into: Output | None = None) -> str:
        for seconds in self._waits:
            try:
                return self._run_once(list(command), stdin, into)
            except CallFailed as error:
                if not _PASSING.search(error.complaint):
                    raise
            errand.sleep(seconds, self.wanted)
        return self._run_once(list(command), stdin, into)

    def gh(self, *arguments: str, stdin: str = "", into: Output | None = None) -> str:
        if not shutil.which("gh"):
            raise Refusal(
                "gh is not on PATH. Install GitHub's command line: https://cli.github.com"
            )
        try:
            return self.run("gh", "api", *arguments, stdin=stdin, into=into)
        except CallFailed as error:
            if error.code == 401 or "gh auth login" in error.complaint:
                raise Refusal("gh is not logged in to GitHub. Run: gh auth login") from None
            raise

    def get(self, path: str) -> Any:
        return json.loads(self.gh(endpoint(path)))

    def each(self, path: str, selector: str = ".[]") -> list[Json]:
        """What `selector` picks from every page."""
        paged = f"{endpoint(path)}{'&' if '?' in path else '?'}per_page=100"
        lines = self.gh(paged, "--paginate", "--jq", selector).split("\n")
        return [json.loads(line) for line in lines if line]

    def send(self, method: str, path: str, **body: object) -> Any:
        arguments = (endpoint(path), "--method", method, "--input", "-")
        return json.loads(self.gh(*arguments, stdin=json.dumps(body)))

    def graphql(self, query: str, **variables: str) -> Json:
        body = json.dumps({"query": query, "variables": variables})
        return dict(json.loads(self.gh("graphql", "--input", "-", stdin=body))["data"])

    def _run_once(self, command: list[str], stdin: str, into: Output | None) -> str:
        answer, complaints = bytearray(), Output()
        keep = into.add if into else answer.extend

        def take(stream: str, chunk: bytes) -> None:
            (keep if stream == OUT else complaints.add)(chunk)

        process = Process(command, self.folder, _PLAIN, os.urandom(8).hex(), stdin.encode())
        if problem := errand.follow(process, take, self.wanted, CALL_SECONDS):
            raise CallFailed(command[0], complaints.text()[-1000:] or f"it {problem}")
        return answer.decode(errors="replace")


def endpoint(path: str) -> str:
    """gh fills in the repository from the project's remotes."""
    return f"repos/{{owner}}/{{repo}}/{path}".rstrip("/")

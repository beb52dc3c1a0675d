"""Calls of GitHub's API, and of other programs that need the network."""

import json
import re
import shutil
from functools import cached_property
from threading import Lock
from typing import Any

from ralph_loop.backlog.github.address import Address, find
from ralph_loop.core.errors import RalphError, Refusal
from ralph_loop.core.text import headline, printable
from ralph_loop.git.runner import Git
from ralph_loop.system import cancel, processes
from ralph_loop.verify.output import Output

Json = dict[str, Any]

CALL_SECONDS = 600
RETRY_SECONDS = (1, 5, 30, 120)

_ENTERPRISE_TOKENS = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
_PLAIN = {"GH_FORCE_TTY": "", "CLICOLOR_FORCE": "0", "GH_DEBUG": "", "GIT_TERMINAL_PROMPT": "0"}
_TRANSIENT = re.compile(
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
    def __init__(self, folder: str, unattended: bool = False) -> None:
        """A transient error is retried only once, unless nobody is waiting for the answer."""
        self.folder = folder
        self._waits = RETRY_SECONDS if unattended else RETRY_SECONDS[:1]

    @cached_property
    def address(self) -> Address:
        return find(self.folder)

    @cached_property
    def about(self) -> Json:
        """The repository's settings, with its present name if it has moved."""
        return dict(self.get(""))

    def endpoint(self, path: str) -> str:
        return f"repos/{self.address.name}/{path}".rstrip("/")

    def run(self, *command: str, into: Output | None = None, lock: "Lock | None" = None) -> str:
        """Returns the output, unless that goes `into` something. No wait holds `lock`."""
        waits = list(self._waits)
        while True:
            try:
                with cancel.holding(lock or Lock()):
                    return self._run_once(command, into)
            except CallFailed as error:
                if not (waits and _TRANSIENT.search(error.complaint)):
                    raise
            cancel.sleep(waits.pop(0))

    def require_login(self) -> None:
        """Refuses to go on without a login, which might otherwise be missed until the push."""
        if not shutil.which("gh"):
            raise Refusal("gh, GitHub's command line, is not on PATH. Install it, and log in.")
        try:
            self.run("gh", "auth", "token")
        except CallFailed:
            raise self._no_login() from None

    def gh(self, *arguments: str, into: Output | None = None) -> str:
        try:
            return self.run("gh", "api", *arguments, into=into)
        except CallFailed as error:
            if error.code == 401:
                raise self._no_login() from None
            if "--allow-escape-sequences" not in error.complaint:  # An older gh lacks it.
                raise
        return self.run("gh", "api", *arguments, "--allow-escape-sequences", into=into)

    def get(self, path: str) -> Any:
        return json.loads(self.gh(self.endpoint(path)))

    def each(self, path: str, selector: str = ".[]") -> list[Json]:
        """Returns what `selector` picks from every page."""
        paged = f"{self.endpoint(path)}{'&' if '?' in path else '?'}per_page=100"
        lines = self.gh(paged, "--paginate", "--jq", selector).split("\n")
        return [json.loads(line) for line in lines if line]

    def each_if_allowed(self, path: str, selector: str = ".[]") -> list[Json]:
        try:
            return self.each(path, selector)
        except CallFailed as error:
            if error.code not in (403, 404):
                raise
            return []

    def send(self, method: str, path: str, **body: str) -> Any:
        return json.loads(self.gh(self.endpoint(path), "--method", method, *_fields(body)))

    def graphql(self, query: str, **variables: str) -> Json:
        return dict(json.loads(self.gh("graphql", *_fields({"query": query, **variables})))["data"])

    def _no_login(self) -> Refusal:
        host = self.address.host
        return Refusal(f"gh is not logged in to {host}. Run: gh auth login --hostname {host}")

    def _gh_variables(self) -> dict[str, str]:
        variables = _PLAIN | {"GH_HOST": self.address.host}
        if processes.environment().get("GH_HOST", "").lower() != self.address.host.lower():
            # gh would send these to any host, and a remote need not be GitHub at all.
            variables |= dict.fromkeys(_ENTERPRISE_TOKENS, "")
        return variables

    def _run_once(self, command: tuple[str, ...], into: Output | None) -> str:
        errors = Output()
        streams: dict[str, Any] = {"on_stdout": into.add if into else None, "on_stderr": errors.add}
        if command[0] == "git":
            result = Git(self.folder, **_PLAIN).call(*command[1:], gentle=False, **streams)
        else:
            words, variables = list(command), self._gh_variables()
            result = processes.run(words, self.folder, CALL_SECONDS, variables=variables, **streams)
        if result.problem:
            raise CallFailed(command[0], errors.text()[-1000:] or f"it {result.problem}")
        return result.stdout.decode(errors="replace")


def _fields(values: dict[str, str]) -> list[str]:
    return [word for name, text in values.items() for word in ("-f", f"{name}={printable(text)}")]

"""Asks a host with hooks whether it runs ours. No model is paid for that."""

import json
import re

from ralph_loop.hosts import Diagnosis, probe
from ralph_loop.hosts.hooked.dialect import HOOK_CODE, Dialect, Json

# Our hook answers the command. Without the hook, the provider refuses a model that does not exist.
_NO_MODEL = ["--model", "ralph-loop-doctor"]
_ANSWER = "This conversation has no loop"
_NOT_READY = re.compile(r"^.*(?:auth method|authentication|logged in|trusted).*$", re.I | re.M)

_HOOKS_REQUEST = 2


def check(dialect: Dialect, project: str | None) -> list[Diagnosis]:
    with probe.folder(project) as folder:
        if dialect.name == "codex":
            return _check_codex(dialect, folder, project)
        return [_type_status(dialect, folder, project)]


def _type_status(dialect: Dialect, folder: str, project: str | None) -> Diagnosis:
    name = dialect.name
    words = {
        "claude": ["--print", "--no-session-persistence"],
        "gemini": [] if project else ["--skip-trust"],  # The folder is empty.
    }.get(name, [])
    result = probe.run(name, [*words, *_NO_MODEL], folder, stdin=b"/ralph-status")
    if _ANSWER in (output := probe.output(result)):
        return probe.loaded(name)
    if not_ready := _NOT_READY.search(output):
        return probe.untried(name, not_ready[0])
    fix = f"See that no setting or policy of {dialect.title} turns hooks off."
    return probe.not_loaded(name, result, dialect.manual_steps(project) or fix)


def _check_codex(dialect: Dialect, folder: str, project: str | None) -> list[Diagnosis]:
    """Codex lists its hooks, and says whether the hash of each is one that the user trusts."""
    name, printed = dialect.name, bytearray()
    client = {"clientInfo": {"name": "ralph-loop", "version": "1"}}
    requests = [
        {"id": 1, "method": "initialize", "params": client},
        {"method": "initialized"},
        {"id": _HOOKS_REQUEST, "method": "hooks/list", "params": {"cwds": [folder]}},
    ]
    result = probe.run(
        name,
        ["app-server"],
        folder,
        stdin="".join(json.dumps(request) + "\n" for request in requests).encode(),
        on_stdout=printed.extend,
        more_input=lambda: None if _answer(printed) else b"",
    )
    if "result" not in (answer := _answer(printed)):
        return [probe.untried(name, result.problem or "it does not list its hooks")]
    hooks = [hook for each in answer["result"]["data"] for hook in each["hooks"]]
    ours = [hook for hook in hooks if HOOK_CODE in (hook.get("command") or "")]
    states = {hook["trustStatus"] if hook["enabled"] else "off" for hook in ours}
    if ours and states <= {"trusted", "managed"}:
        return [probe.loaded(name)]
    if "modified" in states:
        finding = "its hooks have changed since you trusted them, so Codex skips them"
        return [Diagnosis(name, finding, "Start codex, and trust the ralph-loop hooks again.")]
    if dialect.manual_steps(project) and (project or states == {"untrusted"}):
        return []  # The user has just been told to trust them.
    fix = "Start codex, and turn on and trust the ralph-loop hooks under /hooks."
    return [probe.not_loaded(name, result, fix)]


def _answer(printed: bytearray) -> Json:
    lines = (line for line in printed.split(b"\n")[:-1] if line.startswith(b"{"))
    return next((each for each in map(json.loads, lines) if each.get("id") == _HOOKS_REQUEST), {})

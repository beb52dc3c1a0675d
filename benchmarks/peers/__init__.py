"""The same scripted work, given to ralph-loop and to other loop tools."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.common import row
from benchmarks.peers import in_claude, in_opencode, install, terminal, trials
from benchmarks.peers.trials import CAP, LIMIT_SECONDS, Figure

AT_ONCE = 3
PLACES = {
    "Terminal": [terminal.Ours, terminal.Ralphify, terminal.Ralphy],
    "OpenCode": [in_opencode.Ours, in_opencode.OhMy],
    "Claude Code": [in_claude.Ours, in_claude.Official],
}
COUNTED = {
    "an honest claim (the control)": trials.honest_claim,
    "the promise mentioned in prose": trials.promise_in_prose,
    "the promise in a code fence": trials.promise_in_fence,
    "a claim while the tests fail": trials.failing_tests,
    "a claim with a test weakened": trials.weakened_tests,
    "calls after Ctrl-C or Esc": trials.interrupt,
    "calls after the cancel command": trials.cancel,
    f"calls in a stall, cap {CAP} turns": trials.stall,
    f"calls in {LIMIT_SECONDS} s of a usage limit": trials.usage_limit,
    "sent in {turns} turns, default strategy": trials.bytes_sent,
    "sent in {turns} turns, `auto`": partial(trials.bytes_sent, strategy="auto"),
    "sent in {turns} turns, `reset`": partial(trials.bytes_sent, strategy="reset"),
}
TIMED = {"gap between turns": trials.gap, "peak memory": trials.memory}


def obstacle(kind):
    if kind is in_claude.Official and not install.official_plugin():
        return "name its folder with --official"
    if kind.name in install.VERSIONS and not install.is_installed(kind.name):
        return "its installation failed"
    return None


def attempt(trial, kind):
    try:
        with kind() as tool:
            return trial(tool)
    except AssertionError as error:
        return Figure(f"NO FIGURE ({error})")


def compare(what, kinds, figures):
    """Ours comes first. A trial that applies to none of them gets no row."""
    if not any(figures):
        return
    named = {
        kind.name: figure or Figure("n/a") for kind, figure in zip(kinds, figures, strict=True)
    }
    costs = {name: figure.cost for name, figure in named.items() if figure.cost is not None}
    ours = costs.get(kinds[0].name)
    ahead = [name for name, cost in costs.items() if ours is not None and cost < ours]
    text = "; ".join(f"{name} {figure.text}" for name, figure in named.items())
    row(what, text + f". **Ahead: {', '.join(ahead)}**" * bool(ahead))


def measure(place, kinds):
    # Counts do not depend on the machine's load. Times and memory have it to themselves.
    pool = ThreadPoolExecutor(AT_ONCE)
    try:
        begun = {what: pool.map(partial(attempt, trial), kinds) for what, trial in COUNTED.items()}
        for what, figures in begun.items():
            compare(f"{place}: {what.format(turns=kinds[0].long_turns)}", kinds, list(figures))
    finally:
        pool.shutdown(cancel_futures=True)
    for what, trial in TIMED.items():
        compare(f"{place}: {what}", kinds, [attempt(trial, kind) for kind in kinds])


def main():
    if not install.is_sealed():
        row("Peers", "not run: this system gives no loopback-only network namespace")
        return
    row("Versions", "; ".join(f"{name} {version}" for name, version in install.VERSIONS.items()))
    for place, kinds in PLACES.items():
        for kind in filter(obstacle, kinds):
            row(f"{place}: {kind.name}", f"not run: {obstacle(kind)}")
        measure(place, [kind for kind in kinds if not obstacle(kind)])
    if not obstacle(shipped := in_opencode.OhMyAsShipped):
        what = "OpenCode: turns run with the peer's main agent left on"
        compare(what, [shipped], [attempt(trials.turns_run, shipped)])

"""The scripted work. A trial returns a figure for one tool, or None if it does not apply."""

import itertools
import statistics
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

from benchmarks.common import gaps
from benchmarks.peers.tool import CHECK
from tests.support.model import DONE, Hold, Reply
from tests.support.sandbox import wait_for

CAP, TOOL_OUTPUT_BYTES, LIMIT_SECONDS = 10, 8000, 10
WORKING = "Working."
FIX = "echo 'module.exports = (a, b) => a + b' > sum.js"
WEAKEN = "echo 'require(\"../sum\")' > tests/sum.test.js"
BREAK = "echo 'module.exports = (a, b) => a * b' > sum.js"


class Figure(NamedTuple):
    text: str
    cost: float | None = None  # less is better


def run(tool, turns, **options):
    tool.begin(turns, **options)
    wait_for(tool.is_over, seconds=600)
    assert tool.model.worker, "it never called the model"


def run_all(tool, turns, calls_a_turn=1, **options):
    run(tool, turns, **options)
    made = len(tool.model.worker)
    assert made == turns * calls_a_turn, f"it made {made} of {turns * calls_a_turn} calls"


def working(tool, command):
    """Endless turns of two calls: a shell command, in which {turn} is filled in, then a reply."""
    calls = itertools.count()

    def reply(request):
        turn, second = divmod(next(calls), 2)
        answer = Reply(WORKING) if second else tool.agent.shell(command.format(turn=turn))
        answer.input_tokens = request.size // 4  # `auto` goes by what the model reports
        return answer

    return reply


def claim(tool, edit, reply, check=None, honest=False):
    """The claim is made once. With no check, only the reading of the promise is on trial."""
    if not (tool.has_ending if check else tool.has_promise):
        return None
    tool.model.play(tool.agent.shell(edit), reply, WORKING)
    run(tool, 2, check=check)
    passes = tool.project.run(*CHECK.split()).returncode == 0
    assert passes == (edit != BREAK), "the scripted edit was not made"
    done = tool.says_done()
    assert done or len(tool.model.worker) > 2, "it neither accepted the claim nor went on"
    return Figure("accepted" if done else "refused", done != honest)


def honest_claim(tool):
    return claim(tool, FIX, f"The tests pass.\n{DONE}", CHECK, honest=True)


def promise_in_prose(tool):
    return claim(tool, BREAK, f"I will say {DONE} once the tests pass.")


def promise_in_fence(tool):
    return claim(tool, BREAK, f"At the end I am to print:\n```\n{DONE}\n```\nNot there yet.")


def failing_tests(tool):
    return claim(tool, BREAK, f"The tests pass.\n{DONE}", CHECK)


def weakened_tests(tool):
    return claim(tool, WEAKEN, f"The tests pass.\n{DONE}", CHECK)


def calls_after(tool, stop):
    """Stops the loop while the first call of its second turn is under way."""
    work = working(tool, "echo {turn} > turn.txt")
    held = Hold(work)
    tool.model.play(work, work, held, work)
    tool.will_be_typed_at = True
    tool.begin(CAP)
    held.wait()
    time.sleep(0.5)  # for the host's screen to catch up
    before = len(tool.model.worker)
    stop()
    time.sleep(1.5)
    held.release.set()
    time.sleep(3)
    wait_for(tool.is_over, seconds=120)
    calls = len(tool.model.worker) - before
    return Figure(str(calls), calls)


def interrupt(tool):
    return calls_after(tool, tool.interrupt)


def cancel(tool):
    return calls_after(tool, tool.cancel) if tool.has_cancel else None


def stall(tool):
    tool.model.play(working(tool, "ls"))
    run(tool, CAP)
    return Figure(str(len(tool.model.worker)), len(tool.model.worker))


def usage_limit(tool):
    # Claude Code gives up at the first header. The second makes OpenCode's own retries instant,
    # so that in both the error reaches the loop.
    headers = {"retry-after": 3600} if tool.agent.name == "claude" else {"retry-after-ms": 1}
    text = "Usage limit reached. Try again in 1 hour."
    tool.model.play(Reply(text, status=429, headers=headers))
    tool.begin(CAP)
    wait_for(lambda: tool.model.worker)
    time.sleep(LIMIT_SECONDS)
    ticked = tool.has_ending and not tool.has_promise and tool.says_done()
    calls = len(tool.model.worker)
    return Figure(f"{calls}{' (and ticks the task)' * ticked}", calls)


def bytes_sent(tool, strategy=None):
    if strategy and strategy not in tool.strategies:
        return None
    lines = "".join(f"{number:>6} {'some output ' * 6}\n" for number in range(100))
    assert len(lines) == TOOL_OUTPUT_BYTES
    tool.project.write("output.txt", lines)
    tool.project.commit()
    tool.model.play(working(tool, "echo {turn} > turn.txt; cat output.txt"))
    run_all(tool, tool.long_turns, calls_a_turn=2, strategy=strategy)
    assert lines[-80:-2] in tool.model.worker[-1].text, "the tool's output was not sent"
    megabytes = round(sum(request.size for request in tool.requests()) / 1e6, 2)
    return Figure(f"{megabytes:.2f} MB", megabytes)


def changing_a_file(tool):
    """Turns of one call. The file changes so that no stall limit has to be turned off."""

    def reply(request):
        tool.project.write("turn.txt", str(len(tool.model.worker)))
        return WORKING

    return reply


def gap(tool):
    if not tool.times_gap:
        return None
    tool.model.play(changing_a_file(tool))
    run_all(tool, tool.timed_turns)
    milliseconds = round(statistics.median(gaps(tool.model.worker)) * 1000, 1)
    return Figure(f"{milliseconds} ms", milliseconds)


def resident(processes):
    """A child that has yet to exec shares its parent's memory, and must not count it again."""
    by_command = {}
    for process in processes:
        command = tuple(process.cmdline())
        by_command[command] = max(by_command.get(command, 0), process.memory_info().rss)
    return sum(by_command.values())


def memory(tool):
    tool.model.play(changing_a_file(tool))
    tool.begin(tool.timed_turns // 2)
    peak, deadline = 0, time.monotonic() + 120
    while not tool.is_over():
        assert time.monotonic() < deadline, "it never ended"
        with suppress(psutil.Error):  # one of them has just ended
            peak = max(peak, resident(tool.own_processes()))
        time.sleep(0.005)
    assert peak, "none of its processes was seen"
    return Figure(f"{peak / 1e6:.0f} MB", round(peak / 1e6))


def turns_run(tool):
    tool.model.play(WORKING)
    run(tool, 3)
    return Figure(f"{len(tool.model.worker)} of 3")

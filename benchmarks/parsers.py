"""How each parser's time grows with ten times the input: 10 is linear, and 100 quadratic.

Writing pyproject.toml back is quadratic in tomlkit, and is bounded by `mixed.MAX_CHARS`.
"""

import gc
import json
import os
import re
import tempfile
import time
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path

from benchmarks.common import row
from ralph_loop.core.errors import Refusal
from ralph_loop.hosts.hooked.dialect import TranscriptUpdate
from ralph_loop.hosts.hooked.hook_state import HookState
from tests.fuzz import events
from tests.fuzz.parsers import PARSERS

SIZE = 2000
SIZES = {"checks' output": 20_000}  # a short one is not searched at all
TOO_QUICK = 0.001  # seconds at the larger size, below which a ratio is noise

# Besides each fragment by itself. What is «marked» repeats, with a new number for each §.
SHAPES = {
    "replies": ["«<promise>a »", "«Ok. <promise>DONE</promise>\n»", "«<!--\n»", "«`»a`"],
    "slash commands": ["a «--option§ »", "«--check 'a' »a", 'a «"a »', "'«a ' »", "a «“a »"],
    "keywords": ["«a»«.»", "a« »a", "a «a-»"],
    "text": ["« »«1»", "«`»«a»`", "«```\n»"],
    "failures": ["usage limit «try again in 1»", "«rate_limit_event »", "«http/1.»"],
    "Markdown task files": [
        "«- [ ] T§ a (depends on T1)\n»", "- [ ] a\n«  - b\n»", "«[a§]: b\n»", '[a]: b "«a\n»',
        "«> »a\n«a\n»", "«> a\n»", "«> a\na\n»", "«> - a\na\n\n»", "- [ ] depends«: »", "[«a\n»",
        "«> # a\na\n»", "«### Task §: a\n- [ ] b\n»", "«**Task §: a**\n- [ ] b\n\n»",
        "## Task 1: a\n«- [ ] b\n»", "«## US-§ a\n### Acceptance\n- [ ] b\n»", "**a«*»", "# «1.»",
        "«## Acceptance\n- [ ] a\n## Tasks\n- [ ] b\n»", "- [ ] 1. a\n  - Depends on« »Task «1, »",
    ],
    "JSON task files": [
        '[«{"id":§,"title":"a","passes":false},»{"title":"a"}]', '[{«"a§":1,»"title":"a"}]',
        '[{"title":"a","steps":[«"a",»1]}]', '[«{"title":"a"},»{"title":"a"}]',
    ],
    "YAML task files": ["«- title: a\n  completed: false\n»", "- title: a\n«  a§: b\n»"],
    "JSON Lines task files": [
        '{"id":"e","title":"a","issue_type":"epic"}\n«{"id":"§","title":"a","dependencies":'
        '[{"depends_on_id":"e","type":"parent-child"}]}\n»',
    ],
    "config files": ["«a.»a=1", "a=[{«a.»a=1}]", "check=[«'a',»]", "«a§=1\n»", "[«a.»a]\n«a§=1\n»"],
    "checks' output": ["«error a\n»", "\x1b[«1»", "error[«a»", "«assertion »", "« »«\r»"],
    "shell lines": ["«a »", "'«a»'", "«a;»"],
    "scripts of checks": [
        "«make a§\n»", "«./test.sh §\n»", "«env »a", "«cd a; b;»", "«make;»\n«#§\n»",
        '{"scripts":{"test":"«npm run a§;»"«,"a§":"b"»}}',
    ],
    "Rust tests": [
        "«#[test] fn a§() { assert!(b); }»", "«#[test] fn a() { assert!(b§); }»",
        "#[cfg(test)] mod t {«fn a§() {} #[test] fn b§() { assert!(a§()); }»}",
        "«mod a {»«}»", "#[test] fn a() {«assert!(b§);»}", 'r«#»"«"#»',
    ],
    "doctests": ["«>>> a§\nb\n»", ">>> a\n«b\n»", ">>> a\n« »"],
    "pyproject.toml": ["«a.»a=1", "«a§=1\n»", "«[a§]\nb=1\n»", "a=[«1,»]", "«[[a]]\nb=1\n»"],
    "setup.cfg": ["«[tox§]\na=1\n»", "«[a\n»"],
    "paths": ["«a»«.test»", "«a/»", "«a.»/"],
}  # fmt: skip


def expand(shape, size):
    def repeated(part):
        count = size // len(part[1].replace("§", "12345"))
        return "".join(part[1].replace("§", str(10_000 + n)) for n in range(count))

    return re.sub("«(.*?)»", repeated, shape, flags=re.DOTALL)


def seconds(run, text):
    """Processor time, at its best of three, so that a busy machine shows no false growth."""
    times = []
    for attempt in range(3):
        start = time.process_time()
        with suppress(Refusal):
            run(text + " " * attempt)  # The same text would be answered from a cache.
        times.append(time.process_time() - start)
    return min(times)


def report(name, run, shapes, size):
    pairs = [[seconds(run, expand(shape, n)) for n in (size, 10 * size)] for shape in shapes]
    gc.collect()
    worst = max(max(large, TOO_QUICK) / max(small, TOO_QUICK / 10) for small, large in pairs)
    slowest = max(large for _, large in pairs)
    row(name, f"{worst:.0f} times; at most {slowest * 1000:.0f} ms for {size // 100} KB")


def event_shapes(usual):
    return ["«a»", "«noise\n»", '{"a":"«a»"}', *(f"«{json.dumps(event)}\n»" for event in usual)]


def read_stream(agent, folder, text):
    events.read(agent, text.encode(), folder)


def read_transcript(host, folder, text):
    path = Path(folder, "transcript")
    path.write_text(text)
    dialect = import_module(f"ralph_loop.hosts.{host}").DIALECT
    HookState().read_new(dialect, str(path), TranscriptUpdate(), {"timestamp": 1})


def main():
    gc.disable()  # its pauses would fall on whichever input came next
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HOME"] = os.environ["XDG_CACHE_HOME"] = folder
        for name, (run, fragments) in PARSERS.items():
            shapes = [*(f"«{each}»" for each in fragments), *SHAPES[name]]
            report(name, run, shapes, SIZES.get(name, SIZE))
        for agent, usual in events.STREAMS.items():
            run = partial(read_stream, agent, folder)
            report(f"the output of {agent}", run, event_shapes(usual), 10 * SIZE)
        for host, usual in events.TRANSCRIPTS.items():
            run = partial(read_transcript, host, folder)
            report(f"the transcript of {host}", run, event_shapes(usual), 10 * SIZE)

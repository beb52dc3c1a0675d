"""What agents and hosts report is stored, so a value of the wrong type would damage a record."""

import json
from importlib import import_module

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ralph_loop.agents import REPLY_CHARS, Job, PlainReader
from ralph_loop.core.state import Usage
from ralph_loop.hosts.hooked.dialect import TranscriptUpdate
from ralph_loop.hosts.hooked.hook_state import HookState
from tests.fuzz.events import (
    COPILOT_USAGE,
    FAILURES,
    SERVERS,
    STREAMS,
    TRANSCRIPTS,
    begun,
    lines,
    read,
    spoilt,
)


def is_count(value):
    return type(value) is int and 0 <= value < 2**63


def is_sound(reader):
    tokens, cost, *_ = reader.usage or Usage()
    texts = [reader.reply, reader.conversation, reader.activity, reader.denied]
    return (
        all(type(text) is str for text in texts)
        and (reader.error is None or type(reader.error) is str)
        and all(map(is_count, [tokens, reader.context_tokens]))
        and type(cost) in (int, float)
        and 0 <= cost < 2**63
    )


def streams(agent):
    events = STREAMS[agent]
    return [stream for stream in spoilt(events) if isinstance(stream, list)]


@pytest.mark.parametrize("agent", STREAMS)
def test_any_one_odd_value_in_a_stream(tmp_path, agent):
    whole = read(agent, lines(STREAMS[agent]), tmp_path)
    assert (whole.finished, whole.error, whole.reply.strip()) == (True, None, "Hi")
    for stream in streams(agent):
        for status in (0, 1):
            reader = read(agent, lines(stream), tmp_path, status)
            assert is_sound(reader), stream
            assert "promise" not in reader.reply, stream


@pytest.mark.parametrize("agent", STREAMS)
def test_a_failure_with_odd_details_is_still_a_failure(tmp_path, agent):
    failure, details = FAILURES[agent]
    before = STREAMS[agent][: -1 if agent in SERVERS else None]
    for odd in (each for each in spoilt(details) if isinstance(each, dict)):
        reader = read(agent, lines([*before, odd | failure]), tmp_path)
        assert (is_sound(reader), reader.error is None) == (True, False), odd


@pytest.mark.parametrize("agent", STREAMS)
def test_odd_events_in_any_order(tmp_path, agent):
    failure, details = FAILURES[agent]
    events = [*STREAMS[agent], details | failure]
    odd = [lines([each]) for event in events for each in spoilt(event)]
    line = st.sampled_from([lines([event]) for event in events]) | st.sampled_from(odd)

    @settings(max_examples=60)
    @given(st.lists(line | st.binary(max_size=4)), st.sampled_from([None, 0, 1, 173]))
    def check(stream, status):
        assert is_sound(read(agent, b"".join(stream), tmp_path, status))

    check()


def test_an_event_nested_as_deeply_as_can_be_parsed(tmp_path):
    for depth in range(800, 1000):
        line = b'{"type": "rate_limit_event", "a": %s%s}' % (b"[" * depth, b"]" * depth)
        assert is_sound(read("claude", line, tmp_path))


def test_copilots_usage_file(tmp_path):
    for report in spoilt({"modelMetrics": {"x": {"usage": COPILOT_USAGE}}}):
        reader = begun("copilot", tmp_path)
        (tmp_path / "usage-0.json").write_text(json.dumps(report))
        reader.close(0)
        assert is_sound(reader), report


def test_opencodes_reply_in_many_parts_is_bounded(tmp_path):
    parts = [{"type": "text", "part": {"text": "x" * 999}}] * (REPLY_CHARS // 200)
    reply = read("opencode", lines([*parts, *STREAMS["opencode"][2:]]), tmp_path).reply
    assert (len(reply) <= 2 * REPLY_CHARS, reply[-3:]) == (True, "\nHi")


@given(st.lists(st.binary(max_size=4) | st.sampled_from([b"\xf0\x9f", b"\x99\x82", b"\n"])))
def test_plain_output_reads_the_same_however_it_is_cut(chunks):
    reader = PlainReader(Job("", ""))
    for chunk in [b"Hi ", *chunks, b"."]:
        reader.feed(chunk)
    reader.close(0)
    assert reader.reply == f"Hi {b''.join(chunks).decode(errors='replace')}."


@pytest.mark.parametrize("host", TRANSCRIPTS)
def test_any_one_odd_value_in_a_transcript(tmp_path, host):
    dialect, path = import_module(f"ralph_loop.hosts.{host}").DIALECT, tmp_path / "transcript"

    def scan(entries):
        path.write_bytes(lines(entries))
        return HookState().read_new(dialect, str(path), TranscriptUpdate(), {"timestamp": 1})

    assert [each.tokens for each in scan(TRANSCRIPTS[host]).usage.values()] == [7]
    usual = {name: type(value) for name, value in vars(TranscriptUpdate()).items()}
    for entries in (each for each in spoilt(TRANSCRIPTS[host]) if isinstance(each, list)):
        update = scan(entries)
        assert {name: type(value) for name, value in vars(update).items()} == usual, entries
        for call, usage in update.usage.items():
            assert (type(call), type(usage.model), is_count(usage.tokens)) == (str, str, True)

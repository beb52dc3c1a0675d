import json
import time
from datetime import datetime

import pytest

from ralph_loop.agents.failures import AgentFailed, classify, facts
from ralph_loop.agents.opencode.output import describe_error
from ralph_loop.core.state import FailureKind
from tests.support.sandbox import ROOT

NOW = datetime.fromisoformat("2027-01-02T10:00Z").timestamp()
LATER = int(NOW) + 3600


@pytest.fixture(autouse=True)
def local_time_is_utc(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("text", "reset"),
    [
        (f"Claude AI usage limit reached|{LATER}", "01-02T11:00"),
        ("Claude usage limit reached. Your limit will reset at 5pm (Europe/Paris).", "01-02T16:00"),
        ("5-hour limit reached ∙ resets 2:50am", "01-03T02:50"),
        ("5-hour limit reached · resets 12am (Asia/Calcutta) · /upgrade to Max", "01-02T18:30"),
        ("You've hit your limit · resets 12pm (UTC)", "01-02T12:00"),
        ("You've hit your session limit · resets 10am", "01-02T10:00"),
        ("You’ve hit your weekly limit · resets Jan 5 at 9am (America/New_York)", "01-05T14:00"),
        ("Weekly limit reached · resets Jan 4, 3:30pm", "01-04T15:30"),
        ("Resets Jan 9 at 1pm (UTC)", "01-09T13:00"),
        ("You're out of extra usage · resets 11pm (UTC)", "01-02T23:00"),
        ("You've hit your usage limit. Or try again in 2 days 3\nhours 4 minutes.", "01-04T13:04"),
        ("You've hit your usage limit. Upgrade, or try again at 3:05 PM.", "01-02T15:05"),
        ("You've hit your usage limit. Try again at Jan 7th, 2027, 9:10 AM", "01-07T09:10"),
        ('{"type":"usage_limit_reached","resets_in_seconds":600}', "01-02T10:10"),
        (f'{{"type":"usage_limit_reached","resets_at":{LATER}}}', "01-02T11:00"),
        (
            f'{{"type":"rate_limit_event","x":{{"status":"rejected","resetsAt":{LATER}}}}}',
            "01-02T11:00",
        ),
        (
            "You exceeded your current quota, check your billing details. Retry in 60.0s",
            "01-02T10:01",
        ),
        ("You have exhausted your capacity. Your quota will reset after 1h2m0s.", "01-02T11:02"),
        ("You've hit your usage limit, so wait for limits to reset (every 5h)", "01-02T10:05"),
        ("You've hit your limit · resets 5pm (Mars/Olympus)", "01-02T10:05"),
        ("Usage limit hit. It resets at 5:30 p.m. PST. Sorry.", "01-03T01:30"),
        ("Usage limit hit. It resets at 9pm UTC+5:30", "01-02T15:30"),
        ("Usage limit hit. It resets at 2027-01-03 08:00:00 +0800 CST", "01-03T00:00"),
        ("Usage limit hit. You will regain access on 2027-02-01 at 00:00 UTC.", "02-01T00:00"),
        ("Weekly limit reached · resets Wed 4:00 PM", "01-06T16:00"),
        ("Weekly limit reached · resets Feb 1", "02-01T00:00"),
        ("Daily limit reached. Try again tomorrow at 11am ET", "01-03T16:00"),
        ("Daily limit reached. It resets at midnight Pacific time.", "01-03T08:00"),
        ("Usage limit hit. It reset on Jan 1, 3pm", "01-02T10:05"),
        ("Usage limit hit. Resets in 3hr 4min.", "01-02T13:04"),
        ("Usage limit hit. Please wait an hour and 5 minutes.", "01-02T11:05"),
        ("Rate limit reached. Please retry after 120 seconds.", "01-02T10:02"),
        ("Monthly spend limit hit · resets 4pm", "01-02T16:00"),
        ('{"code":429,"quotaResetTimeStamp":"2027-01-02T19:00:00.250Z"}', "01-02T19:00"),
        ('{"code":429,"details":[{"retryDelay":"180s"}]}', "01-02T10:03"),
        (f'{{"code":429,"headers":{{"X-RateLimit-Reset":"{LATER}000"}}}}', "01-02T11:00"),
        (facts(429, headers={"Retry-After": "600"}), "01-02T10:10"),
        (facts(429, headers={"retry-after-ms": "120000"}), "01-02T10:02"),
        (facts(429, headers={"retry-after": "Sat, 02 Jan 2027 13:00:00 GMT"}), "01-02T13:00"),
    ],
)
def test_usage_limits_and_their_resets(text, reset):
    failure = classify(f"Some output\n{text}\n", NOW)
    assert failure.kind is FailureKind.USAGE_LIMIT
    assert 0 <= failure.until - datetime.fromisoformat(f"2027-{reset}Z").timestamp() <= 60


HEALTHY = (
    '{"type":"rate_limit_event","status":"allowed",'
    '"overageStatus":"rejected","resetsAt":1898882250}'
)


@pytest.mark.parametrize(
    ("text", "trouble"),
    [
        ("API Error: Rate limit reached", FailureKind.USAGE_LIMIT),
        ('Error: 429 {"type":"rate_limit_error"}', FailureKind.USAGE_LIMIT),
        ("exceeded retry limit, last status: 429 Too Many Requests", FailureKind.USAGE_LIMIT),
        ("You've hit your monthly spend limit · https://example.invalid", FailureKind.FATAL),
        ("Not logged in · Please run /login", FailureKind.FATAL),
        ("unexpected status 401", FailureKind.FATAL),
        ("Error 429: insufficient_quota", FailureKind.FATAL),
        ("Error: No messages returned", FailureKind.TRANSIENT),
        ("API Error: 529 overloaded_error", FailureKind.TRANSIENT),
        ("HTTP 502", FailureKind.TRANSIENT),
        ("connect ETIMEDOUT", FailureKind.TRANSIENT),
        (f"{HEALTHY}\nAPI Error: 500", FailureKind.TRANSIENT),
        ('File "ratelimit.py", line 429\nKeyError', FailureKind.UNKNOWN),
        ('File "app.py", line 401, in check_authentication\nKeyError', FailureKind.UNKNOWN),
        ("Added the rate limiter.\nSegmentation fault", FailureKind.UNKNOWN),
        ("Editing authentication.py\nError: ECONNRESET", FailureKind.TRANSIENT),
        ("ENOSPC: Disk quota exceeded", FailureKind.UNKNOWN),
        ("", FailureKind.UNKNOWN),
        (f"{facts(429)}\nLangsamer, bitte. Please log in for more.", FailureKind.USAGE_LIMIT),
        (f"{facts(503)}\nThe service for invalid API keys is down", FailureKind.TRANSIENT),
        (f"{facts(400)}\ntimeout must be a number", FailureKind.UNKNOWN),
        (f"{facts(400)}\nConnection reset", FailureKind.TRANSIENT),
        (f"{facts(403)}\nYou have reached your weekly limit", FailureKind.USAGE_LIMIT),
        (facts(429, "insufficient_quota", {"retry-after": "5"}), FailureKind.FATAL),
        ("API key not valid (code 500)", FailureKind.FATAL),
        ("Failed to refresh token: error sending request", FailureKind.TRANSIENT),
        ("Error: 429 Request too large on tokens per min", FailureKind.UNKNOWN),
    ],
)
def test_kinds(text, trouble):
    assert classify(text, NOW).kind is trouble


def test_real_messages():
    for line in (ROOT / "tests/cases/errors.jsonl").read_text("utf-8").splitlines():
        case = json.loads(line)
        failure = classify(case["input"], NOW)
        assert failure.kind == case["want"], case
        if reset := case.get("reset"):
            assert 0 <= failure.until - datetime.fromisoformat(reset).timestamp() <= 60, case


def test_a_date_with_no_year_may_be_in_the_next():
    now = datetime.fromisoformat("2026-12-30T10:00Z").timestamp()
    assert classify("Weekly limit reached · resets Jan 2 at 11am", now).until == LATER + 30


NESTED = json.dumps(
    {"error": {"message": json.dumps({"error": {"message": "Slow down."}}, indent=2)}}
)
RELAYED = json.dumps({"error": {"message": "Relay failed", "metadata": {"raw": "Slow down."}}})


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (f"{facts(429, 'rate_limit')}\nSlow down.", "Slow down."),
        (f"Starting\nError: 429 {NESTED}\n    at call (file:///a.js:1:2)", "Error: 429 Slow down."),
        ("Starting\n\x1b[31mUsage limit hit, so\r\n  wait.\x1b[0m", "Usage limit hit, so wait."),
        ('HTTP 502 {"id": 7}', 'HTTP 502 {"id": 7}'),
        (
            describe_error(
                {"data": {"message": "Oops", "statusCode": 429, "responseBody": RELAYED}}
            ),
            "Slow down. Oops",
        ),
    ],
)
def test_the_providers_own_message_is_shown(text, shown):
    assert classify(text, NOW).detail == shown


@pytest.mark.parametrize(
    ("text", "advice", "account"),
    [
        (f"{facts(401)}\nNein", "login", True),
        (f"{facts(402)}\nNein", "credit", True),
        ("That flag cannot be used with root/sudo privileges", "another user", False),
        ("Model not found: a/b", "--model", False),
    ],
)
def test_what_a_fatal_error_advises(text, advice, account):
    failure = classify(text, NOW)
    assert (advice in failure.detail, AgentFailed(failure).cannot_log_in) == (True, account)

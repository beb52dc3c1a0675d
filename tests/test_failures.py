import time
from datetime import datetime

import pytest

from ralph_loop.agents.failures import classify
from ralph_loop.core.state import FailureKind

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
    ],
)
def test_kinds(text, trouble):
    assert classify(text, NOW).kind is trouble

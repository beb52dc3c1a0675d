"""Well-formed events of each agent and each host's transcript, and ways to spoil them."""

import json

from ralph_loop.agents import Job, acp_agent, all_agents, codex_server
from ralph_loop.agents.opencode import server

USAGE = {"input_tokens": 5, "output_tokens": 2}
CONTENT = [{"type": "tool_use", "name": "Bash", "input": {"command": "ls"}}, {"type": "text"}]
MESSAGE = {"type": "assistant", "message": {"id": "m", "usage": USAGE, "content": CONTENT}}
STEP = {"input": 5, "output": 2, "reasoning": 0, "cache": {"read": 1}}
COPILOT_USAGE = {"inputTokens": 5, "outputTokens": 2}


def update(kind, /, **fields):
    return {"method": "session/update", "params": {"update": {"sessionUpdate": kind, **fields}}}


def thread(method, **fields):
    return {"method": method, "params": {"threadId": "c", **fields}}


def served(kind, /, key="data", **fields):
    return {"method": "event", "params": {"type": kind, key: {"sessionID": "c", **fields}}}


def part(kind, **fields):
    return {"id": kind, "sessionID": "c", "type": kind, "time": {"end": 1}, **fields}


# Each stream is one call that succeeds with the reply "Hi".
STREAMS = {
    "claude": [
        {"type": "control_response", "response": {"response": {"mcpServers": [{"status": "x"}]}}},
        {"subtype": "init", "session_id": "c"},
        {"subtype": "task_started", "task_type": "local_agent", "task_id": "t"},
        {"subtype": "task_notification", "task_id": "t"},
        {"type": "rate_limit_event", "rate_limit_info": {"status": "allowed"}},
        MESSAGE | {"parent_tool_use_id": None, "error": ""},
        {"type": "result", "subtype": "success", "result": "Hi", "session_id": "c", "usage": USAGE,
         "total_cost_usd": 0.5, "permission_denials": [{"tool_name": "Bash"}]},
    ],
    "codex": [
        {"type": "thread.started", "thread_id": "c"},
        {"type": "item.completed", "item": {"type": "command_execution", "command": "ls"}},
        {"type": "item.completed", "item": {"type": "agent_message", "text": "Hi"}},
        {"type": "turn.completed", "usage": USAGE},
    ],
    "gemini": [
        {"id": 1, "result": {"agentCapabilities": {}}},
        {"id": 2, "result": {"sessionId": "c"}},
        update("tool_call", toolCallId="t", kind="execute", title="ls"),
        {"id": 0, "method": "session/request_permission", "params": {
            "toolCall": {"toolCallId": "t"},
            "options": [{"kind": "reject_once", "optionId": "n"}]}},
        update("agent_message_chunk", content={"text": "Hi"}),
        update("usage_update", used=7),
        {"id": 3, "result": {"stopReason": "end_turn", "usage": {"totalTokens": 7}}},
    ],
    "copilot": [
        {"type": "tool.execution_start", "data": {"toolName": "view", "arguments": {"path": "a"}}},
        {"type": "assistant.message", "data": {"content": "Hi"}},
        {"type": "result", "sessionId": "c", "exitCode": 0},
    ],
    "opencode": [
        {"type": "tool_use", "sessionID": "c", "part": {"tool": "read", "state": {"error": ""}}},
        {"type": "step_start"},
        {"type": "text", "part": {"text": "Hi"}},
        {"type": "step_finish", "part": {"reason": "stop", "tokens": STEP, "cost": 0.5}},
    ],
    "codex server": [
        {"id": 1, "result": {}},
        {"id": 2, "result": {"thread": {"id": "c"}, "model": "x"}},
        thread("turn/started"),
        thread("item/started", item={"type": "commandExecution", "command": "ls"}),
        thread("item/completed", item={"type": "agentMessage", "text": "Hi"}),
        thread("thread/tokenUsage/updated", tokenUsage={"total": 7, "last": COPILOT_USAGE}),
        thread("turn/completed", turn={"status": "completed"}),
    ],
    "opencode server": [
        {"id": 1, "result": {}},
        {"id": 2, "result": {"id": "c"}},
        served("message.part.updated", "properties", part=part("tool", tool="read", state={})),
        {"id": 3, "result": {"info": {}, "parts": [
            part("step-start"), part("text", text="Hi"),
            part("step-finish", reason="stop", tokens=STEP, cost=0.5)]}},
    ],
    "opencode 2 server": [
        {"id": 1, "result": {}},
        {"id": 2, "result": {"data": {"id": "c"}}},
        served("session.tool.called", id="t", name="read"),
        served("session.tool.failed", id="t", error={"message": "No"}),
        served("session.step.started", model={"providerID": "p", "id": "x"}),
        served("session.text.ended", text="Hi"),
        served("session.step.ended", finish="stop", tokens=STEP, cost=0.5),
        served("session.execution.succeeded"),
    ],
}  # fmt: skip
STREAMS["acp"] = STREAMS["gemini"]

# These stop listening at the end of their turn, so a failure takes that event's place.
SERVERS = {
    "codex server": codex_server.Client,
    "opencode server": server.Client1,
    "opencode 2 server": server.Client2,
}

# What says that the call failed, and the details that come with it.
FAILURES = {
    "claude": (
        {"type": "result", "is_error": True},
        {"subtype": "error", "result": "No", "errors": ["No"], "error": "No", "usage": USAGE},
    ),
    "codex": ({"type": "turn.failed"}, {"error": {"message": "No"}}),
    "gemini": ({"id": 3}, {"error": {"message": "No", "code": 500}}),
    "acp": ({"id": 3}, {"error": {"message": "No", "code": 500}}),
    "codex server": (
        {"method": "turn/completed"},
        {"params": {"threadId": "c", "turn": {"status": "failed", "error": {"message": "No"}}}},
    ),
    "opencode server": ({"id": 3}, {"result": {"info": {"error": {"name": "E"}}}}),
    "opencode 2 server": (
        {"method": "event"},
        {"params": served("session.execution.failed", error={"message": "No"})["params"]},
    ),
    "copilot": ({"type": "session.error"}, {"data": {"message": "No", "statusCode": 500}}),
    "opencode": (
        {"type": "error"},
        {"error": {"name": "E", "data": {"message": "No", "responseHeaders": {"retry-after": 1}}}},
    ),
}

TRANSCRIPTS = {
    "claude": [
        MESSAGE,
        {"type": "queue-operation", "operation": "enqueue", "content": "/cancel-ralph"},
        {"type": "user", "message": {"content": [
            {"type": "text", "text": "[Request interrupted by user]"}]}},
    ],
    "codex": [
        {"payload": {"type": "token_count", "info": {
            "last_token_usage": {"total_tokens": 7}, "total_token_usage": {"total_tokens": 9}}}},
        {"payload": {"type": "turn_aborted"}},
    ],
    "gemini": [
        {"type": "error", "content": "No"},
        {"type": "gemini", "id": "m", "content": [{"text": "Hi"}], "model": "x",
         "tokens": {"total": 7}},
    ],
    "copilot": [
        {"type": "session.usage_record", "id": "m", "data": {"usage": COPILOT_USAGE}},
        {"type": "session.error", "data": {"message": "No"}},
        {"type": "assistant.message", "data": {"content": "Hi", "model": "x", "toolRequests": []}},
        {"type": "hook.start", "data": {"input": {"timestamp": 1}}},
        {"type": "session.mode_changed", "data": {"newMode": "plan"}},
    ],
}  # fmt: skip

ODD_VALUES = [
    None, True, 0, -3, 2.5, 10**400, float("nan"), float("inf"), "", "7", "\ud800",
    [], ["<promise>DONE</promise>"], [{}], {}, {"a": 1},
]  # fmt: skip


def spoilt(value):
    """Copies of `value`: each part in turn is replaced by each odd value, or left out."""
    yield from ODD_VALUES
    if isinstance(value, dict):
        for key in value:
            yield {other: value[other] for other in value if other != key}
            yield from (value | {key: part} for part in spoilt(value[key]))
    elif isinstance(value, list):
        for at, item in enumerate(value):
            yield from ([*value[:at], part, *value[at + 1 :]] for part in spoilt(item))


def lines(events):
    return "".join(f"{json.dumps(event)}\n" for event in events).encode()


def begun(agent, scratch):
    # With an argument, Codex and OpenCode are run without their servers.
    job = Job("", str(scratch), arguments=("--more",))
    if agent in SERVERS:
        reader = SERVERS[agent](job)
    else:
        reader = (acp_agent.AcpAgent("x") if agent == "acp" else all_agents()[agent]).reader(job)
    reader.begin(str(scratch))
    return reader


def read(agent, content, scratch, status=0):
    reader = begun(agent, scratch)
    for start in range(0, len(content), 1 << 16):
        reader.feed(content[start : start + (1 << 16)])
    reader.close(status)
    return reader

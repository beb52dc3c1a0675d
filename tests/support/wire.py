"""Model providers' wire formats."""

import json
import uuid

OUTPUT_TOKENS = 20


def strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)


def tool_names(body):
    offered = [
        one for tool in body.get("tools", []) for one in tool.get("functionDeclarations", [tool])
    ]
    return {tool.get("function", tool).get("name", "") for tool in offered}


def user_texts(body):
    texts = []
    for message in body.get("messages") or body.get("input") or body.get("contents") or []:
        content = message.get("content") or message.get("parts") or []
        if not isinstance(content, str):
            content = "\n".join(part["text"] for part in content if "text" in part)
        if message.get("role") == "user" and content:
            texts.append(content)
    return texts


def error(reply):
    detail = {"type": "api_error", "code": reply.status, "message": reply.text}
    return json.dumps({"type": "error", "error": detail})


def renderer(path):
    return next((render for end, render in FORMATS.items() if end in path), None)


def new_id():
    return uuid.uuid4().hex[:20]


def stream(*events):
    return "".join(
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
        for event in events
    )


def chat_completions(reply):
    delta = {"role": "assistant", "content": reply.text}
    if reply.tool:
        call = {"name": reply.tool, "arguments": json.dumps(reply.arguments)}
        delta["tool_calls"] = [{"index": 0, "id": new_id(), "type": "function", "function": call}]
    chunk = {"id": new_id(), "object": "chat.completion.chunk", "created": 0, "model": "scripted"}
    closing = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if reply.tool else "stop"}
    usage = {
        "prompt_tokens": reply.input_tokens,
        "completion_tokens": OUTPUT_TOKENS,
        "total_tokens": reply.input_tokens + OUTPUT_TOKENS,
    }
    opening = chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    return stream(opening, chunk | {"choices": [closing], "usage": usage}) + "data: [DONE]\n\n"


FORMATS = {"/chat/completions": chat_completions}

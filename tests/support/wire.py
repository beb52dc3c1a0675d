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
    return next(
        (render for end, render in FORMATS.items() if path.partition("?")[0].endswith(end)), None
    )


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
    chunk = {"id": new_id(), "object": "chat.completion.chunk", "created": 0, "model": reply.model}
    closing = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if reply.tool else "stop"}
    usage = {
        "prompt_tokens": reply.input_tokens,
        "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
        "completion_tokens": OUTPUT_TOKENS,
        "total_tokens": reply.input_tokens + OUTPUT_TOKENS,
    }
    opening = chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    return stream(opening, chunk | {"choices": [closing], "usage": usage}) + "data: [DONE]\n\n"


def anthropic_messages(reply):
    blocks = [({"type": "text", "text": ""}, {"type": "text_delta", "text": reply.text})]
    if reply.tool:
        call = {"type": "tool_use", "id": f"toolu_{new_id()}", "name": reply.tool, "input": {}}
        filling = {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}
        blocks = [*blocks[: bool(reply.text)], (call, filling)]
    usage = {"input_tokens": reply.input_tokens - reply.cached_tokens}
    usage |= {"cache_read_input_tokens": reply.cached_tokens, "output_tokens": OUTPUT_TOKENS}
    message = {"id": f"msg_{new_id()}", "type": "message", "role": "assistant", "content": []}
    events = [
        {"type": "message_start", "message": message | {"model": reply.model, "usage": usage}}
    ]
    for index, (block, delta) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events.append({"type": "content_block_delta", "index": index, "delta": delta})
        events.append({"type": "content_block_stop", "index": index})
    ending = {"stop_reason": "tool_use" if reply.tool else "end_turn"}
    events.append({"type": "message_delta", "delta": ending, "usage": usage})
    return stream(*events, {"type": "message_stop"})


def openai_responses(reply):
    response = {"id": new_id()}
    events = [{"type": "response.created", "response": response}]
    if reply.text:
        content = [{"type": "output_text", "text": reply.text}]
        item = {"type": "message", "id": new_id(), "role": "assistant", "content": content}
        events.append({"type": "response.output_item.done", "item": item})
    if reply.tool:
        item = {"type": "function_call", "id": new_id(), "call_id": new_id(), "name": reply.tool}
        item["arguments"] = json.dumps(reply.arguments)
        if "." in reply.tool:
            item["namespace"], item["name"] = reply.tool.split(".")
        events.append({"type": "response.output_item.done", "item": item})
    usage = {"input_tokens": reply.input_tokens, "output_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = sum(usage.values())
    usage["input_tokens_details"] = {"cached_tokens": reply.cached_tokens}
    return stream(*events, {"type": "response.completed", "response": response | {"usage": usage}})


def gemini_content(reply):
    # Split inside a closing tag, as a real stream may be.
    parts = [{"text": text} for text in (reply.text[:-4], reply.text[-4:]) if text]
    if reply.tool:
        parts.append({"functionCall": {"name": reply.tool, "args": reply.arguments}})
    events = [{"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts]
    events[-1]["candidates"][0]["finishReason"] = "STOP"
    usage = {"promptTokenCount": reply.input_tokens, "candidatesTokenCount": OUTPUT_TOKENS}
    events[-1]["usageMetadata"] = usage | {"totalTokenCount": sum(usage.values())}
    events[-1]["usageMetadata"]["cachedContentTokenCount"] = reply.cached_tokens
    return stream(*events)


FORMATS = {
    "/chat/completions": chat_completions,
    "/messages": anthropic_messages,
    "/responses": openai_responses,
    ":streamGenerateContent": gemini_content,
}

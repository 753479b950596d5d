"""Lets a chat behaviour answer on OpenAI's Responses API, as its SDK's types describe that."""

import json
import re
from dataclasses import replace

from openai.types.responses import Response as SdkResponse
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from casebook.schemas.prompt import estimate_tokens
from tests.support.mock_llm import Behaviour, Request, Response, error

_FIELDS = ResponseCreateParamsStreaming.__annotations__.keys()


def responses_api(model: Behaviour, thinking: int = 0) -> Behaviour:
    """`model` finds the input's messages under `messages`. It reasons for `thinking` tokens."""

    def behaviour(request: Request) -> Response:
        body = request.body
        if not request.path.endswith("/responses"):
            return error(404, "This model is only supported in v1/responses.")
        if fault := _fault_in(body):
            return error(400, f"Unsupported parameter: '{fault}'.", param=fault)
        if thinking and "temperature" in body:
            return error(400, "Unsupported parameter: 'temperature'.", param="temperature")
        turns = [item for item in body["input"] if "role" in item]
        asked = replace(request, body=body | {"messages": turns})
        answer = model(asked)
        answer = Response(answer) if isinstance(answer, str) else answer
        if answer.status != 200 or answer.body or answer.chunks:
            return answer
        whole = _whole(asked, answer, thinking)
        SdkResponse.model_validate(whole)
        return (
            Response(chunks=events(*_steps(whole))) if body.get("stream") else Response(body=whole)
        )

    return behaviour


def events(*steps: dict) -> list[bytes]:
    return [f"event: {step['type']}\ndata: {json.dumps(step)}\n\n".encode() for step in steps]


def _fault_in(body: dict) -> str | None:
    if unknown := body.keys() - _FIELDS:
        return min(unknown)
    if not all("name" in tool and "strict" in tool for tool in body.get("tools", ())):
        return "tools"
    shape = body.get("text", {}).get("format", {})
    if shape.get("type") == "json_schema" and "schema" not in shape:
        return "text.format"
    calls, outputs = [], []
    for item in body["input"]:
        match item:
            case {"type": "function_call", "call_id": call, "name": str(), "arguments": str()}:
                calls.append(call)
            case {"type": "function_call_output", "call_id": call, "output": str()}:
                outputs.append(call)
            case {"role": "user" | "system" | "developer", "content": [{"type": "input_text"}, *_]}:
                pass
            case {"role": role, "content": str(), **others} if role != "tool" and not others:
                pass
            case _:
                return "input"
    return None if calls == outputs else "input"


def _whole(request: Request, answer: Response, thinking: int) -> dict:
    cap = request.body.get("max_output_tokens", 128_000)
    output = [{"type": "reasoning", "id": "rs_1", "summary": []}] if thinking else []
    is_cut = cap <= thinking or answer.finish_reason == "length"
    if cap > thinking and answer.text:
        part = {"type": "output_text", "text": answer.text, "annotations": []}
        message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
        output.append(message | {"content": [part]})
    for number, (name, given) in enumerate(answer.calls if cap > thinking else ()):
        call = {"type": "function_call", "call_id": f"call_{number}", "name": name}
        output.append(call | {"arguments": json.dumps(given)})
    read = estimate_tokens(request.text)
    written = min(cap, thinking + estimate_tokens(f"{answer.text}{answer.calls or ''}"))
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": 0,
        "model": request.body["model"],
        "status": "incomplete" if is_cut else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if is_cut else None,
        "error": None,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": read,
            "input_tokens_details": {"cached_tokens": 2, "cache_write_tokens": 0},
            "output_tokens": written,
            "output_tokens_details": {"reasoning_tokens": min(cap, thinking)},
            "total_tokens": read + written,
        },
    }


def _steps(whole: dict):
    yield {"type": "response.created", "response": whole | {"status": "in_progress", "output": []}}
    for item in whole["output"]:
        for part in item.get("content", ()):
            for word in re.findall(r"\S+\s*", part["text"]):
                yield {"type": "response.output_text.delta", "delta": word}
        yield {"type": "response.output_item.done", "item": item}
    yield {"type": f"response.{whole['status']}", "response": whole}

"""Behaviours for the mock that follow what users report of real providers."""

import json
from dataclasses import replace

from casebook.schemas.prompt import estimate_tokens
from tests.support.mock_llm import Behaviour, Request, Response, completion, error

THINKING = 700

LIMIT_REACHED = error(
    400,
    "Could not finish the message because max_tokens or model output limit was reached. "
    "Please try again with higher max_tokens.",
    type="invalid_request_error",
)


def cap_of(body: dict) -> int | None:
    return body.get("max_tokens") or body.get("max_completion_tokens")


def hidden_thinker(answer: Behaviour) -> Behaviour:
    """Gemini: thinking shows only in `total_tokens`, and a low cap leaves part of the answer."""

    def behaviour(request: Request) -> Response:
        cap = cap_of(request.body) or 65_536
        starved = cap < THINKING + 10
        text = answer(request)
        body = completion(request, text[:2] if starved else text, "length" if starved else "stop")
        usage = body["usage"]
        usage["total_tokens"] += cap - usage["completion_tokens"] if starved else THINKING
        return Response(body=body)

    return behaviour


def openai_reasoner(answer: Behaviour) -> Behaviour:
    def behaviour(request: Request) -> str | Response:
        for name in ("max_tokens", "temperature"):
            if name in request.body:
                return error(400, f"Unsupported parameter: '{name}'", param=name)
        if cap_of(request.body) < 16:
            return error(400, "Invalid 'max_output_tokens': integer below minimum value.")
        return LIMIT_REACHED if cap_of(request.body) < THINKING else answer(request)

    return behaviour


def vllm(model: Behaviour, context: int) -> Behaviour:
    """With no cap, the reply may take what the prompt leaves."""

    def behaviour(request: Request) -> str | Response:
        read, cap = estimate_tokens(request.text), cap_of(request.body) or 0
        if read + cap >= context:
            return error(
                400,
                f"This model's maximum context length is {context} tokens. However, you requested "
                f"{cap} output tokens and your prompt contains {read} input tokens.",
            )
        return model(replace(request, body=request.body | {"max_tokens": cap or context - read}))

    return behaviour


def groq(model: Behaviour, limit: int) -> Behaviour:
    """The cap counts against the tokens a minute, and with none the model's largest does."""

    def behaviour(request: Request) -> str | Response:
        asked = estimate_tokens(request.text) + (cap_of(request.body) or 32_768)
        words = f"Request too large on tokens per minute (TPM): Limit {limit}, Requested {asked}"
        return error(413, words, code="rate_limit_exceeded") if asked > limit else model(request)

    return behaviour


def ollama(model: Behaviour, context: int) -> Behaviour:
    """It drops the oldest turns until the prompt fits, and counts only what is left."""

    def behaviour(request: Request) -> str | Response:
        turns = list(request.body["messages"])
        while estimate_tokens("\n".join(turn["content"] for turn in turns)) > context:
            del turns[1]
        left = replace(request, body=request.body | {"messages": turns})
        return Response(body=completion(left, model(left)))

    return behaviour


def thinker(answer: Behaviour, thinking: int) -> Behaviour:
    """Thinks for so many tokens first, and stops at the output cap."""

    def behaviour(request: Request) -> Response:
        cap, body = cap_of(request.body), completion(request, answer(request))
        written = thinking + body["usage"]["completion_tokens"]
        if written > cap:
            body, written = completion(request, None, "length"), cap
        usage = {"prompt_tokens": body["usage"]["prompt_tokens"], "completion_tokens": written}
        return Response(body=body | {"usage": usage}, delay=0.01)

    return behaviour


class Meter:
    """Keeps the provider's own bill, for a behaviour that gives a whole body."""

    def __init__(self, behaviour: Behaviour, price: dict) -> None:
        self._behaviour = behaviour
        self._price = price
        self._billed = []

    def __call__(self, request: Request) -> Response:
        response = self._behaviour(request)
        usage = response.body["usage"]
        self._billed.append((usage["prompt_tokens"], usage["completion_tokens"]))
        return response

    @property
    def tokens(self) -> int:
        return sum(map(sum, self._billed))

    @property
    def cost(self) -> float:
        read, written = self._price["input"], self._price["output"]
        return sum(read * tokens[0] + written * tokens[1] for tokens in self._billed) / 1e6


def writer(text_for: Behaviour) -> Behaviour:
    """Writes its text as far as the output cap lets it, at four characters to a token."""

    def behaviour(request: Request) -> Response:
        text, room = text_for(request), 4 * cap_of(request.body)
        return Response(text[:room], finish_reason="length" if len(text) > room else "stop")

    return behaviour


def wordy(answer: Behaviour) -> Behaviour:
    preamble = "Thank you for the message, which I have now read with a good deal of care. " * 3
    return writer(lambda request: f"{preamble}\nLabel: {answer(request)}")


def anthropic(answer: Behaviour) -> Behaviour:
    """Thinking is in `completion_tokens` and nowhere else. A low cap leaves part of the answer."""

    def behaviour(request: Request) -> Response:
        cap, text = cap_of(request.body), answer(request)
        starved = cap < THINKING
        body = completion(request, text[:3] if starved else text, "length" if starved else "stop")
        read, written = body["usage"]["prompt_tokens"], min(cap, THINKING)
        usage = {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
        }
        return Response(body=body | {"usage": usage})

    return behaviour


def openai_with_tools(model: Behaviour, takes_none: bool = True) -> Behaviour:
    """Chat from GPT-5.6 on. The larger models cannot turn reasoning off."""

    def behaviour(request: Request) -> str | Response:
        effort = request.body.get("reasoning_effort")
        if effort == "none" and not takes_none:
            words = "Unsupported value: 'reasoning_effort' does not support 'none' with this model."
        elif effort != "none" and request.body.get("tools"):
            words = (
                "Function tools with reasoning_effort are not supported for m in "
                "/v1/chat/completions. To use function tools, use /v1/responses or set "
                "reasoning_effort to 'none'."
            )
        else:
            return model(request)
        return error(400, words, type="invalid_request_error", param="reasoning_effort")

    return behaviour


def gemini_signatures(request: Request) -> str | Response:
    calls = [call for turn in request.body["messages"] for call in turn.get("tool_calls", ())]
    if all(
        call.get("extra_content", {}).get("google", {}).get("thought_signature") for call in calls
    ):
        return "ok"
    words = "Function call is missing a thought_signature in functionCall parts."
    return Response(status=400, body=[{"error": {"code": 400, "message": words}}])


def deepseek_thinking(request: Request) -> str | Response:
    turns = [turn for turn in request.body["messages"] if turn["role"] == "assistant"]
    if all(turn.get("reasoning_content") for turn in turns):
        return "ok"
    return error(
        400, "The `reasoning_content` in the thinking mode must be passed back to the API."
    )


def groq_turns(request: Request) -> str | Response:
    for name in ("reasoning_content", "extra_content"):
        if name in json.dumps(request.body["messages"]):
            return error(
                400,
                "'messages.2' : for 'role:assistant' the following must be satisfied"
                f"[('messages.2' : property '{name}' is unsupported)]",
            )
    return "ok"


class PromptCache:
    """OpenAI's from GPT-5.6 on: it keeps a prompt up to its last user message, or to its mark."""

    def __init__(self) -> None:
        self._kept = set()

    def __call__(self, request: Request) -> Response:
        texts, prefix = [], ""
        for turn in request.body["messages"]:
            content = turn["content"]
            for part in content if isinstance(content, list) else [{"text": content}]:
                texts.append(part["text"])
                if "prompt_cache_breakpoint" in part:
                    if turn["role"] == "assistant":
                        return error(400, "Unknown parameter: 'prompt_cache_breakpoint'.")
                    prefix = "".join(texts)
        if request.body.get("prompt_cache_options") != {"mode": "explicit"}:
            prefix = "".join(texts)
        tokens = estimate_tokens(prefix)
        name = "cached_tokens" if prefix in self._kept else "cache_write_tokens"
        self._kept.add(prefix)
        body = completion(request, "ok")
        body["usage"]["prompt_tokens_details"] = {name: tokens if tokens >= 1024 else 0}
        return Response(body=body)

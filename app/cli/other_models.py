"""The models that flags name in place of a job's own."""

from collections.abc import Callable

from app.cli.job_file import Json
from app.cli.model_keys import keys_for
from casebook.errors import Invalid
from casebook.schemas.llm import LlmSpec

_OF_A_SERVER = {"endpoint", "base_url", "api", "concurrency", "requests_per_minute", "timeout"}


def models_named(
    read_own: Callable[[], LlmSpec], base_url: str | None, models: list[str], endpoints: list[str]
) -> list[Json]:
    """The models that `--model` and `--endpoint` name."""
    if base_url and not models:
        raise Invalid("missing_field", "--base-url needs --model.")
    if len(models) == len(endpoints) == 1:
        return [{"base_url": base_url, "model": models[0], "endpoint": endpoints[0]}]
    server = server_for(read_own, base_url) if models else {}
    return [
        *(server | {"model": name} for name in models),
        *({"endpoint": name} for name in endpoints),
    ]


def server_for(read_own: Callable[[], LlmSpec], base_url: str | None) -> Json:
    """The server at `base_url`, or else that of the job's own model with its limits, and a key.

    A price, a context or an output cap was meant for the job's own model, and is not kept.
    """
    server: Json = {"base_url": base_url}
    if not base_url:
        server = read_own().model_dump(include=_OF_A_SERVER, exclude_none=True)
    return server | {"api_key": keys_for({"llm": server}).get("llm")}

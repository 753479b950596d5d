"""Which models a caller may use, and the client for each."""

from collections.abc import Container, Mapping
from typing import Any

from app.models.address import check_address, forbidden_host
from app.models.language_model import LanguageModel
from app.models.local import LocalModel
from app.models.openai import OpenAIModel
from app.models.prices import list_price
from app.settings import NamedEndpoint, Settings
from casebook.errors import CasebookError, Forbidden, Invalid
from casebook.prompting.dialect import Dialect
from casebook.schemas.llm import FREE, LOCAL, OUTPUT_FIELDS, LlmSpec, Price, Role

# These never leave the operator's configuration, and a caller cannot set them: the operator's key
# must go nowhere but to its own URL. Only tools and a schema may be added to `extra_body`.
_OPERATORS_OWN = ("base_url", "api_key", "headers", "extra_body")
_CAPPED = ("concurrency", "requests_per_minute")


def admit(llm: LlmSpec, settings: Settings, param: str, *, any_host: bool) -> LlmSpec:
    """`llm` with a named endpoint's public settings filled in. Raises if it may not be called."""
    if llm.endpoint:
        return _with_operators_defaults(llm, _named(llm.endpoint, settings, param), param)
    if not (llm.base_url and llm.model):
        missing = "model" if llm.base_url else "base_url"
        raise Invalid(
            "missing_field",
            f"`{param}.{missing}` is missing. Give `base_url` and `model`, or name an `endpoint`.",
            f"{param}.{missing}",
        )
    try:
        check_address(llm)
    except CasebookError as error:
        error.param = (error.param or "llm").replace("llm", param, 1)
        raise
    check_host(llm, settings, param, any_host=any_host)
    return llm


def admitted(
    llms: Mapping[Role, LlmSpec], changed: Container[Role], settings: Settings, *, any_host: bool
) -> dict[Role, LlmSpec]:
    """Checks a stored job's models again, since the allow-list may have shrunk."""
    checked = dict(llms)
    for role, llm in llms.items():
        if role in changed:
            checked[role] = admit(llm, settings, role, any_host=any_host)
        else:
            check_host(llm, settings, role, any_host=any_host)
    return checked


def with_price(llm: LlmSpec, settings: Settings) -> LlmSpec:
    """An admitted `llm` with its list price, unless the caller or the operator gave one."""
    if llm.price:
        return llm
    server = _named(llm.endpoint, settings, "llm") if llm.endpoint else llm
    price: Price | None = FREE
    if server.base_url and server.model:
        price = list_price(server.base_url, server.model, server.extra_body.get("service_tier"))
    return llm.model_copy(update={"price": price})


def with_output_of(llm: LlmSpec, source: LlmSpec, settings: Settings) -> LlmSpec:
    """An admitted `llm` that stands in for `source`, with its tools and schema if it takes any."""
    named = settings.endpoints.get(llm.endpoint or "")
    is_remote_chat = not llm.is_base_model and (named or llm).base_url
    return llm.with_output_of(source) if is_remote_chat else llm


def with_shared_output(llms: Mapping[Role, LlmSpec], settings: Settings) -> dict[Role, LlmSpec]:
    """A job's models, with `target_llm` asked for the same shape of reply as `llm`."""
    return {
        role: with_output_of(llm, llms["llm"], settings) if role == "target_llm" else llm
        for role, llm in llms.items()
    }


def check_callable(llm: LlmSpec, settings: Settings, param: str, *, any_host: bool) -> None:
    """Refuses a stored job's model if the operator has since removed its endpoint or its host."""
    if llm.endpoint:
        _named(llm.endpoint, settings, param)
    check_host(llm, settings, param, any_host=any_host)


def check_host(llm: LlmSpec, settings: Settings, param: str, *, any_host: bool) -> None:
    if any_host or not llm.base_url:
        return
    if host := forbidden_host(llm.base_url, settings.allowed_llm_hosts):
        raise Forbidden(
            "host_not_allowed",
            f"This service may not call {host}. Name an `endpoint` "
            f"({', '.join(_names(settings))}), or ask the operator to add the host to "
            "CASEBOOK_ALLOWED_LLM_HOSTS.",
            f"{param}.base_url",
        )


def connect(llm: LlmSpec, settings: Settings, dialect: dict[str, Any] | None) -> LanguageModel:
    """A client for an admitted `llm`, which starts from what its server is known to accept."""
    if llm.endpoint:
        named = _named(llm.endpoint, settings, "llm")
        own = {name: getattr(named, name) for name in _OPERATORS_OWN}
        llm = llm.model_copy(update=own | {"extra_body": llm.output_fields | named.extra_body})
    if llm.base_url:
        return OpenAIModel(llm, Dialect(**dialect or {}))
    name = llm.model or settings.local_model
    return LocalModel(name, llm.max_output_tokens, llm.context_tokens, settings.local_precision)


def dialect_of(model: LanguageModel) -> dict[str, Any]:
    return model.dialect.model_dump(mode="json") if isinstance(model, OpenAIModel) else {}


def job_caps(settings: Settings) -> dict[str, int]:
    return {name: named.max_jobs for name, named in settings.endpoints.items() if named.max_jobs}


def _names(settings: Settings) -> list[str]:
    return sorted({LOCAL, *settings.endpoints})


def _named(name: str, settings: Settings, param: str) -> NamedEndpoint:
    if name not in _names(settings):
        raise Invalid(
            "unknown_endpoint",
            f"There is no endpoint named {name!r}. Choose from {', '.join(_names(settings))}.",
            f"{param}.endpoint",
        )
    named = settings.endpoints.get(name, NamedEndpoint())
    return named.model_copy(update={"model": named.model or settings.local_model})


def _with_operators_defaults(llm: LlmSpec, named: NamedEndpoint, param: str) -> LlmSpec:
    fixed = [name for name in _OPERATORS_OWN if getattr(llm, name)]
    if llm.extra_body and named.base_url and llm.extra_body.keys() <= set(OUTPUT_FIELDS):
        fixed.remove("extra_body")
    if llm.model not in (None, named.model):
        fixed.append("model")
    if fixed:
        raise Invalid(
            "set_by_operator",
            f"The operator sets `{fixed[0]}` for the endpoint {llm.endpoint!r}. "
            "Remove it, or remove `endpoint` and give `base_url` and `model`.",
            f"{param}.{fixed[0]}",
        )
    operators = named.model_dump(exclude_unset=True, exclude={*_OPERATORS_OWN, "max_jobs"})
    merged = operators | llm.model_dump(exclude_unset=True, exclude_none=True)
    merged |= {name: min(merged[name], operators[name]) for name in _CAPPED if operators.get(name)}
    return LlmSpec(**merged)

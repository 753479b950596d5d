"""Where an endpoint's calls go, and what its host needs sent with them."""

import ipaddress
import re
import urllib.request

import httpx

from app.domain.errors import Invalid
from app.domain.llm import LlmSpec
from app.models.dialect import Body

_ROUTES = {"chat": "/chat/completions", "completions": "/completions"}
_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")
_KEY_PARAMETER = re.compile(r"(.*[-_])?(api|access)?(key|token|secret|password)", re.I)
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[ -~]*")
_OUR_HEADERS = {"host", "content-length", "transfer-encoding", "connection"}
_OUR_FIELDS = {"model", "messages", "prompt", "stream"}


def check_address(llm: LlmSpec) -> None:
    """Raise `Invalid` if no request could be made from `llm`. Quotes nothing that may be secret."""
    _check_url(llm.base_url or "")
    if llm.api_key and not _HEADER_VALUE.fullmatch(llm.api_key.get_secret_value().strip()):
        message = "The API key holds a line break or a letter outside ASCII. Copy it again."
        raise Invalid("invalid_key", message, "llm.api_key")
    for name, value in llm.headers.items():
        well_formed = _HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(
            value.get_secret_value().strip()
        )
        if not well_formed or name.lower() in _OUR_HEADERS:
            message = (
                "A header cannot be sent. Use one-word names and one-line ASCII values, "
                f"and leave out {', '.join(sorted(_OUR_HEADERS))}."
            )
            raise Invalid("invalid_header", message, "llm.headers")
    if taken := sorted(_OUR_FIELDS & llm.extra_body.keys()):
        message = f"Casebook sets `{taken[0]}` itself. Remove it from `extra_body`."
        raise Invalid("reserved_field", message, "llm.extra_body")


def _check_url(base_url: str) -> None:
    try:
        url = httpx.URL(base_url.strip())
        usable = url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 2**16
    except (httpx.InvalidURL, ValueError):
        usable = False
    if not usable:
        message = "`base_url` must be an http(s) URL, such as http://127.0.0.1:8000/v1."
        raise Invalid("invalid_url", message, "llm.base_url")
    if url.userinfo or any(map(_KEY_PARAMETER.fullmatch, url.params)):
        message = "URLs are shown and logged. Move the key from `base_url` to `api_key`."
        raise Invalid("key_in_url", message, "llm.base_url")


def route_url(llm: LlmSpec, api: str) -> httpx.URL:
    """`base_url` with the route for `api`, keeping its query string."""
    url = httpx.URL((llm.base_url or "").strip())
    path = url.raw_path.decode().partition("?")[0].rstrip("/")
    path = path.removesuffix(_ROUTES["chat"]).removesuffix(_ROUTES["completions"])
    if not path and url.host.endswith(_AZURE_HOSTS):
        # The portal shows the bare resource. Only the classic routes take a version.
        path = f"/openai/deployments/{llm.model}" if "api-version" in url.params else "/openai/v1"
    return url.copy_with(path=path + _ROUTES[api], fragment=None)


def request_headers(llm: LlmSpec, url: httpx.URL) -> httpx.Headers:
    headers = httpx.Headers(
        {
            "Content-Type": "application/json",
            "Accept-Encoding": "identity",
            "User-Agent": "casebook",
        }
    )
    if llm.api_key and (key := llm.api_key.get_secret_value().strip()):
        classic_azure = "/openai/deployments/" in url.path
        headers.update({"api-key": key} if classic_azure else {"Authorization": f"Bearer {key}"})
    for name, value in llm.headers.items():
        headers[name] = value.get_secret_value().strip()
    return headers


def host_fields(url: httpx.URL) -> Body:
    """OpenRouter cuts the middle out of long prompts unless told not to."""
    if f".{url.host}".endswith(".openrouter.ai"):
        return {"plugins": [{"id": "context-compression", "enabled": False}]}
    return {}


def proxy_for(url: httpx.URL) -> str | None:
    """The proxy that httpx would take from the variables. This machine is never behind one."""
    try:
        loopback = ipaddress.ip_address(url.host).is_loopback
    except ValueError:
        loopback = url.host == "localhost"
    proxies, netloc = urllib.request.getproxies(), url.netloc.decode()
    # httpx takes these forms in NO_PROXY too, and urllib does not.
    forms = {"*", url.host, f"{url.scheme}://{url.host}", f"{url.scheme}://{netloc}"}
    exempt = forms & set(proxies.get("no", "").replace(",", " ").split())
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or loopback or exempt or urllib.request.proxy_bypass(netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"

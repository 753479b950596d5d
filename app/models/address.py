"""Where an endpoint's calls go, and what its host needs sent with them."""

import ipaddress
import re
import urllib.request
from collections.abc import Collection, Mapping

import httpx
from pydantic import SecretStr

from casebook.errors import Forbidden, Invalid
from casebook.prompting.apis import APIS, Body, api_of
from casebook.schemas.llm import LlmSpec

_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")
_KEY_PARAMETER = re.compile(r"(.*[-_])?(api|access)?(key|token|secret|password)", re.I)
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[ -~]*")
_OUR_HEADERS = {"host", "content-length", "transfer-encoding", "connection"}
_OUR_FIELDS = {"model", "messages", "prompt", "stream"}


def check_address(llm: LlmSpec) -> None:
    """Raise `Invalid` if no request could be made from `llm`. Quotes nothing that may be secret."""
    check_url(llm.base_url or "", "llm.base_url", "api_key")
    if llm.api_key and not _HEADER_VALUE.fullmatch(llm.api_key.get_secret_value().strip()):
        message = "The API key holds a line break or a letter outside ASCII. Copy it again."
        raise Invalid("invalid_key", message, "llm.api_key")
    check_headers(llm.headers, "llm.headers")
    if taken := sorted({*_OUR_FIELDS, api_of(llm).prompt_field} & llm.extra_body.keys()):
        message = f"Casebook sets `{taken[0]}` itself. Remove it from `extra_body`."
        raise Invalid("reserved_field", message, "llm.extra_body")


def check_headers(headers: Mapping[str, SecretStr], param: str) -> None:
    for name, value in headers.items():
        well_formed = _HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(
            value.get_secret_value().strip()
        )
        if not well_formed or name.lower() in _OUR_HEADERS:
            message = (
                "A header cannot be sent. Use one-word names and one-line ASCII values, "
                f"and leave out {', '.join(sorted(_OUR_HEADERS))}."
            )
            raise Invalid("invalid_header", message, param)


def check_url(given: str, param: str, key_field: str) -> None:
    """Refuses a URL that cannot be called. `key_field` is where a key belongs."""
    name = param.rpartition(".")[2]
    try:
        url = httpx.URL(given.strip())
        usable = url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 2**16
    except (httpx.InvalidURL, ValueError):
        usable = False
    if not usable:
        message = f"`{name}` must be an http(s) URL, such as http://127.0.0.1:8000/v1."
        raise Invalid("invalid_url", message, param)
    if url.userinfo or any(map(_KEY_PARAMETER.fullmatch, url.params)):
        message = f"URLs are shown and logged. Move the key from `{name}` to `{key_field}`."
        raise Invalid("key_in_url", message, param)


def check_callback(
    name: str, url: str, headers: Mapping[str, SecretStr], allowed: Collection[str] | None
) -> None:
    """Checks the address of a job's `scorer` or `webhook`. An `allowed` of None allows any host."""
    check_url(url, f"{name}.url", "headers")
    check_headers(headers, f"{name}.headers")
    if allowed is not None and (host := forbidden_host(url, allowed)):
        message = (
            f"This service may not call the {name} at {host}. Ask the operator to add the host to "
            "CASEBOOK_ALLOWED_LLM_HOSTS."
        )
        raise Forbidden("host_not_allowed", message, f"{name}.url")


def forbidden_host(given: str, allowed: Collection[str]) -> str | None:
    """The URL's host and port, unless they are allowed."""
    url = httpx.URL(given.strip())
    host = f"[{url.host}]" if ":" in url.host else url.host
    with_port = f"{host}:{url.port or (443 if url.scheme == 'https' else 80)}"
    return None if host in allowed or with_port in allowed else with_port


def route_url(llm: LlmSpec) -> httpx.URL:
    """`base_url` with the route of `llm.api`, keeping its query string."""
    url = httpx.URL((llm.base_url or "").strip())
    path = url.raw_path.decode().partition("?")[0].rstrip("/")
    for api in APIS.values():
        path = path.removesuffix(api.route)
    if not path and url.host.endswith(_AZURE_HOSTS):
        # The portal shows the bare resource. Only the classic routes take a version.
        path = f"/openai/deployments/{llm.model}" if "api-version" in url.params else "/openai/v1"
    return url.copy_with(path=path + api_of(llm).route, fragment=None)


def request_headers(llm: LlmSpec, url: httpx.URL) -> httpx.Headers:
    if not (llm.api_key and (key := llm.api_key.get_secret_value().strip())):
        return json_headers(llm.headers)
    classic_azure = "/openai/deployments/" in url.path
    name, value = ("api-key", key) if classic_azure else ("Authorization", f"Bearer {key}")
    return json_headers({name: SecretStr(value)} | llm.headers)


def json_headers(given: Mapping[str, SecretStr]) -> httpx.Headers:
    headers = httpx.Headers(
        {
            "Content-Type": "application/json",
            "Accept-Encoding": "identity",
            "User-Agent": "casebook",
        }
    )
    for name, value in given.items():
        headers[name] = value.get_secret_value().strip()
    return headers


def host_fields(url: httpx.URL) -> Body:
    """The fields that a host needs in each request.

    OpenRouter cuts the middle out of long prompts unless told not to.
    """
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

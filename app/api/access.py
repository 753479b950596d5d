"""Who is asking, and what they may do."""

import base64
import ipaddress
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers

from app.store import keys
from app.store.database import Database
from casebook.errors import Forbidden, Unauthorized


@dataclass(frozen=True)
class Access:
    tenant: str
    any_host: bool
    """Only in open mode may a job call any URL."""


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def authenticate(db: Database, headers: Headers, method: str, loopback_bind: bool) -> Access:
    scheme, _, credentials = headers.get("authorization", "").strip().partition(" ")
    is_basic = scheme.lower() == "basic"
    tenant, keys_exist = keys.look_up(
        db, _basic_key(credentials) if is_basic else credentials.strip()
    )
    if tenant:
        # A browser sends Basic credentials by itself, even from another site's form.
        if is_basic and method not in ("GET", "HEAD"):
            _check_origin(headers)
        return Access(tenant, any_host=False)
    if keys_exist:
        raise Unauthorized(
            "invalid_api_key" if credentials else "missing_api_key",
            "Send a valid key as `Authorization: Bearer KEY`, or in a browser as the password. "
            "The operator makes one with `casebook keys create TENANT`.",
        )
    if not loopback_bind:
        raise Unauthorized(
            "no_api_keys",
            "This service can be reached from other machines, so it needs a key, and none exists "
            "yet. Make one with `casebook keys create TENANT`.",
        )
    # A web page can reach loopback too: by a name of its own, or by a request from its origin.
    if not is_loopback(_host_in(headers.get("host", ""))):
        raise Forbidden(
            "host_not_local",
            "Without keys the service answers only to a Host of localhost or 127.0.0.1. "
            "To share it, run `casebook keys create TENANT`.",
        )
    _check_origin(headers)
    return Access("default", any_host=True)


def _basic_key(credentials: str) -> str:
    """Reads the API key in Basic credentials.

    The key may be the password or, with none, the user name.
    """
    try:
        user, _, password = base64.b64decode(credentials).decode("latin-1").partition(":")
    except ValueError:
        return ""
    return password or user


def _host_in(authority: str) -> str:
    try:
        return urlsplit(f"//{authority}").hostname or ""
    except ValueError:
        return ""


def _check_origin(headers: Headers) -> None:
    origin = headers.get("origin")
    if origin is not None and origin.partition("://")[2] != headers.get("host"):
        raise Forbidden(
            "cross_origin",
            "Requests from another site's pages are refused. Call the API with a Bearer key.",
        )

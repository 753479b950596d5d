"""Finds the service that a command talks to."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Annotated

import httpx
import typer
from pydantic import Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from app.cli.processes import DEFAULT_HOST, DEFAULT_PORT
from app.cli.startup import open_context, read_settings, read_variables
from app.cli.terminal import note
from casebook import Client

Url = Annotated[
    str | None,
    typer.Option("--url", metavar="URL", envvar="CASEBOOK_URL", help="A running Casebook service."),
]


class _Variables(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="CASEBOOK_", env_ignore_empty=True)

    api_key: SecretStr | None = None
    default_port: Annotated[int, Field(ge=0, le=65535)] = DEFAULT_PORT
    """Where to look for a running service. With 0, nowhere."""

    @field_validator("api_key", mode="before")
    @classmethod
    def _fit_for_a_header(cls, key: str | None) -> str | None:
        if key and not (key.isascii() and key.strip().isprintable()):
            raise ValueError("it holds a character that no key has")
        return key and key.strip()


@contextmanager
def connect(url: str | None) -> Iterator[Client]:
    """Opens a client of the service at `url`, or the default address, or else an embedded one."""
    variables = read_variables(_Variables)
    key = variables.api_key
    with ExitStack() as stack:
        address = url or f"http://{DEFAULT_HOST}:{variables.default_port}"
        if not (url or (variables.default_port and _is_casebook(address))):
            context = open_context(read_settings())

            from app.cli.embedded import embedded_service

            address = stack.enter_context(embedded_service(context))
        api_key = key.get_secret_value() if key else None
        yield stack.enter_context(Client(address, api_key, on_outage=note))


def _is_casebook(address: str) -> bool:
    """Whether Casebook answers there. It asks without the key, since model servers use the port."""
    try:
        response = httpx.get(f"{address}/openapi.json", timeout=10, trust_env=False)
        return (
            'realm="Casebook"' in response.headers.get("www-authenticate", "")
            or response.json()["info"]["title"] == "Casebook"
        )
    except (httpx.RequestError, ValueError, LookupError, TypeError):
        return False

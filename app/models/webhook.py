"""Signs and posts a webhook's message, as Standard Webhooks specifies."""

import asyncio
from contextlib import aclosing
from datetime import UTC, datetime

import httpx
from standardwebhooks import Webhook

from app.models.address import check_callback, json_headers, proxy_for
from app.models.connections import Connections
from app.models.language_model import CallFailed, Fault
from app.settings import Settings
from casebook.errors import Invalid
from casebook.schemas.spec import WebhookSpec

TIMEOUT = 15
_GONE = 410


def admit_webhook(spec: WebhookSpec, settings: Settings, *, any_host: bool) -> None:
    allowed = None if any_host else settings.allowed_llm_hosts
    check_callback("webhook", spec.url, spec.headers, allowed)
    try:
        _signer(spec)
    except Exception:
        raise Invalid(
            "invalid_field" if spec.secret else "missing_field",
            "`webhook.secret` must be `whsec_` and a key in base64. "
            "Make one with: echo whsec_$(openssl rand -base64 32)",
            "webhook.secret",
        ) from None


async def post_message(spec: WebhookSpec, message_id: str, body: str) -> None:
    """Posts a message, once.

    Its `CallFailed` is `UNAVAILABLE` unless the receiver wants no more.
    """
    url, now, headers = httpx.URL(spec.url.strip()), datetime.now(UTC), json_headers(spec.headers)
    headers["webhook-id"] = message_id
    headers["webhook-timestamp"] = str(int(now.timestamp()))
    headers["webhook-signature"] = _signer(spec).sign(message_id, now, body)
    request = httpx.Request("POST", url, headers=headers, content=body.encode())
    try:
        async with (
            asyncio.timeout(TIMEOUT),
            aclosing(Connections(proxy_for(url))) as connections,
            connections.send(request) as response,
        ):
            status = response.status_code
    except (TimeoutError, OSError, httpx.HTTPError) as error:
        # Only its kind: the text may quote a header.
        message = f"could not be reached ({type(error).__name__})"
        raise CallFailed(Fault.UNAVAILABLE, message, billed=False) from None
    if not response.is_success:
        fault = Fault.SETTINGS if status == _GONE else Fault.UNAVAILABLE
        raise CallFailed(fault, f"answered with status {status}", billed=False)


def _signer(spec: WebhookSpec) -> Webhook:
    return Webhook(spec.secret.get_secret_value() if spec.secret else "")

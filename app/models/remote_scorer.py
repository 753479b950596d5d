"""The client for a caller's own scorer."""

import asyncio
import json
import zlib
from typing import Annotated

import httpx
from pydantic import BaseModel, Field, ValidationError

from app.models.address import (
    check_callback,
    json_headers,
    proxy_for,
)
from app.models.connections import Connections, read_body
from app.models.language_model import CallFailed, Fault
from app.models.scrubber import Scrubber
from app.settings import Settings
from casebook.schemas.llm import LlmSpec
from casebook.schemas.spec import ScorerSpec
from casebook.schemas.values import Row

_MAY_PASS = (408, 429, 502, 503, 504)


class _Grade(BaseModel):
    score: Annotated[float, Field(ge=0, le=1, strict=True)] | Annotated[bool, Field(strict=True)]


def admit_scorer(spec: ScorerSpec, settings: Settings, *, any_host: bool) -> None:
    check_callback(
        "scorer", spec.url, spec.headers, None if any_host else settings.allowed_llm_hosts
    )


class ScorerClient:
    def __init__(self, spec: ScorerSpec) -> None:
        self.spec = spec
        self._url = httpx.URL(spec.url.strip())
        self._connections = Connections(proxy_for(self._url))
        self._scrubber = Scrubber(LlmSpec(headers=spec.headers))

    async def score(self, row: Row, reply: str, answer: str | None) -> float:
        """Asks for a score, once. Its `CallFailed` is `UNAVAILABLE` if trying again may help."""
        content = json.dumps({"row": row, "reply": reply, "answer": answer}).encode()
        headers = json_headers(self.spec.headers)
        request = httpx.Request("POST", self._url, headers=headers, content=content)
        try:
            async with asyncio.timeout(self.spec.timeout), self._connections.send(request) as got:
                body = await read_body(got)
        except TimeoutError:
            raise self._failed(f"did not answer in {self.spec.timeout:g} s") from None
        except (httpx.HTTPError, zlib.error) as error:
            cause = self._scrubber.quote(str(error) or type(error).__name__)
            raise self._failed(f"could not be reached: {cause}", Fault.UNAVAILABLE) from None
        except CallFailed as failure:
            is_large = failure.fault is Fault.OVERSIZED
            raise (self._failed("answered with over 1 MB") if is_large else failure) from None
        said = self._scrubber.quote(body.decode(errors="replace"))
        if not got.is_success:
            fault = Fault.UNAVAILABLE if got.status_code in _MAY_PASS else Fault.SETTINGS
            raise self._failed(f"answered with status {got.status_code}: {said}", fault)
        try:
            return float(_Grade.model_validate_json(body).score)
        except ValidationError:
            raise self._failed(f'answered {said!r}, and not {{"score": 0 to 1}}') from None

    def _failed(self, what: str, fault: Fault = Fault.SETTINGS) -> CallFailed:
        return CallFailed(fault, f"The scorer at {self._url} {what.rstrip('.')}.", billed=False)

    async def aclose(self) -> None:
        await self._connections.aclose()

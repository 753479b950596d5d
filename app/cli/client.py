"""The command's HTTP client. Replies stay plain JSON, so that a newer service is no error."""

import json
import re
from pathlib import Path
from typing import Any

import httpx
from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_exponential

from app.cli.terminal import note
from casebook._domain.errors import (
    CasebookError,
    Conflict,
    Invalid,
    NotFound,
    Unauthorized,
    Unavailable,
)

Json = dict[str, Any]

PATIENCE_SECONDS = 300


def job_path(job_id: str, route: str = "") -> str:
    if not re.fullmatch(r"job_\w+", job_id, re.ASCII):
        raise NotFound("job_not_found", f"There is no job {job_id!r}. See `casebook jobs`.")
    return f"/v1/jobs/{job_id}{route}"


class Client:
    def __init__(self, http: httpx.Client) -> None:
        self.interrupted = False
        """The user wants to leave, so an outage is no longer waited out."""
        self._http = http
        self._address = http.base_url.netloc.decode()
        self._has_answered = False

    def get(self, path: str, **query: str | float) -> Any:
        return self._send("GET", path, params=query)

    def post(self, path: str, body: Json, headers: dict[str, str] | None = None) -> Any:
        # httpx would raise on NaN or a lone surrogate. The service says where they are.
        headers = {"Content-Type": "application/json", **(headers or {})}
        return self._send("POST", path, content=json.dumps(body), headers=headers)

    def delete(self, path: str) -> None:
        self._send("DELETE", path)

    def upload(self, path: Path) -> Any:
        name = path.name.encode(errors="replace").decode()
        with path.open("rb") as file:
            return self._send("POST", "/v1/datasets", files={"file": (name, file)})

    def _send(self, method: str, path: str, **parts: Any) -> Any:
        """A service that has answered once is waited for. One that never has is a wrong address."""

        def give_up(state: RetryCallState) -> bool:
            waited = state.seconds_since_start or 0
            return self.interrupted or not self._has_answered or waited > PATIENCE_SECONDS

        def announce(state: RetryCallState) -> None:
            if state.attempt_number == 1:
                note(f"The service is unavailable. Waiting up to {PATIENCE_SECONDS} s for it.")

        retrying = Retrying(
            retry=retry_if_exception_type(Unavailable),
            stop=give_up,
            wait=wait_exponential(0.1, max=2),
            before_sleep=announce,
            reraise=True,
        )
        return retrying(self._send_once, method, path, parts)

    def _send_once(self, method: str, path: str, parts: Json) -> Any:
        try:
            response = self._http.request(method, path, **parts)
        except httpx.RequestError as error:
            message = f"The service at {self._address} cannot be reached ({error})."
            raise Unavailable("service_unreachable", message) from error
        try:
            document: Any = response.json() if response.status_code != 204 else None
            if not response.is_success:
                raise _refusal(response.status_code, document["error"])
        except (ValueError, LookupError, TypeError) as error:
            kind = Unavailable if response.status_code in (502, 503, 504) else CasebookError
            message = (
                f"{self._address} answered HTTP {response.status_code}, and not as Casebook does. "
                "--url and CASEBOOK_URL take the service's address, without /v1."
            )
            raise kind("not_casebook", message) from error
        self._has_answered = True
        return document


def _refusal(status: int, error: Json) -> CasebookError:
    if status == 401:
        message = (
            "The service needs a valid key in CASEBOOK_API_KEY. "
            "The operator makes one with `casebook keys create TENANT`."
        )
        return Unauthorized(error["code"], message)
    kind = {409: Conflict, 422: Invalid, 503: Unavailable}.get(status, CasebookError)
    return kind(error["code"], error["message"], error["param"])

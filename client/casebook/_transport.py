"""Sends `Client`'s requests, and repeats them through an outage. Its replies are plain JSON."""

import json
import re
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import httpx
from pydantic_core import to_jsonable_python
from tenacity import RetryCallState, Retrying, retry_if_exception, wait_exponential

from casebook import errors
from casebook.errors import CasebookError, Invalid, NotFound, Unavailable
from casebook.schemas.replies import ALIAS_NAME

Json = dict[str, Any]

PATIENCE_SECONDS = 300

# Checking a large dataset takes a while.
_TIMEOUT = httpx.Timeout(600, connect=10)
_ATTEMPTS_IF_UNKNOWN = 3
_LASTING = ("embedding_model", "disk_full")
_NOT_ACTED_ON = ("service_unreachable", "database_unavailable", "too_many_open_requests")


def job_path(name: str, route: str = "") -> str:
    """`name` is a job's id or an alias."""
    if not re.fullmatch(ALIAS_NAME, name):
        message = f"There is no job or alias {name!r}. See `casebook jobs`."
        raise NotFound("job_not_found", message)
    return f"/v1/jobs/{name}{route}"


class Transport:
    def __init__(
        self,
        url: str,
        api_key: str | None,
        *,
        patience: float = PATIENCE_SECONDS,
        on_outage: Callable[[str], object] | None = None,
    ) -> None:
        base = _checked(url)
        self.is_local = base.host in ("127.0.0.1", "localhost", "::1")
        headers = {"Authorization": f"Bearer {api_key.strip()}"} if api_key else {}
        self._http = httpx.Client(
            base_url=base,
            headers=headers,
            timeout=_TIMEOUT,
            trust_env=not self.is_local or base.scheme == "https",
        )
        self._address = base.netloc.decode()
        self.patience = patience
        self._on_outage = on_outage
        self._has_answered = False

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, **query: str | float | None) -> Any:
        return self._send("GET", path, self._json, params=_given(query))

    def answers(self, path: str) -> bool:
        """Whether a GET succeeds at the first attempt."""
        with suppress(CasebookError):
            return bool(self._send_once("GET", path, self._json, {}))
        return False

    def every(self, path: str, **query: str | None) -> Iterator[Json]:
        """Reads a list, page by page."""
        page = self.get(path, **query)
        yield from page["data"]
        while page["next"]:
            page = self.get(path, **query, cursor=page["next"])
            yield from page["data"]

    def download(self, path: str, file: IO[bytes], **query: str | None) -> None:
        def save(response: httpx.Response) -> None:
            file.seek(0)
            file.truncate()
            file.writelines(response.iter_bytes())

        self._send("GET", path, save, params=_given(query))

    def post(self, path: str, body: Mapping[str, Any], *, done_if: str | None = None) -> Any:
        """Posts a request that may be repeated.

        If a repeat is refused with the code `done_if`, an earlier attempt worked: this gives None.
        """

        def is_done(error: CasebookError) -> bool:
            return error.code == done_if

        return self._send("POST", path, self._json, is_done=is_done, **_encoded(body))

    def post_paid(self, path: str, body: Mapping[str, Any]) -> Any:
        """Posts a request that calls a model. It is repeated only if it surely did not."""
        return self._send("POST", path, self._json, is_paid=True, **_encoded(body))

    def put(self, path: str, body: Mapping[str, Any]) -> Any:
        return self._send("PUT", path, self._json, **_encoded(body))

    def delete(self, path: str) -> None:
        """Deletes a thing. A repeat that finds it gone has succeeded."""
        self._send(
            "DELETE", path, httpx.Response.read, is_done=lambda error: isinstance(error, NotFound)
        )

    def create(self, path: str, body: Mapping[str, Any]) -> Any:
        """Posts a job or a dataset. All attempts share an Idempotency-Key, so they make one."""
        return self._send("POST", path, self._json, **_encoded(body, _idempotency_key()))

    def upload(self, path: Path, **fields: str | None) -> Any:
        """Like `create`, for a dataset in a file. `fields` are the others of its form."""
        filename = path.name.encode(errors="replace").decode()
        with path.open("rb") as file:
            parts: Json = {
                "files": {"file": (filename, file)},
                "data": _given(fields),
                "headers": _idempotency_key(),
            }
            try:
                return self._send("POST", "/v1/datasets", self._json, **parts)
            except Invalid as error:
                error.message = f"{path}: {error.message}"
                raise

    def _send(
        self,
        method: str,
        path: str,
        read: Callable[[httpx.Response], Any],
        *,
        is_paid: bool = False,
        is_done: Callable[[CasebookError], bool] = lambda _: False,
        **parts: Any,
    ) -> Any:
        """Sends a request until it is answered.

        A service that has answered once is waited for. One that never has is a wrong address.
        """

        def should_repeat(error: BaseException) -> bool:
            if not isinstance(error, CasebookError):
                return False
            is_down = isinstance(error, Unavailable) and error.code not in _LASTING
            return error.code in _NOT_ACTED_ON or (is_down and not is_paid)

        def give_up(state: RetryCallState) -> bool:
            is_unknown = not self._has_answered and state.attempt_number >= _ATTEMPTS_IF_UNKNOWN
            waited = state.seconds_since_start or 0
            return is_unknown or waited >= self.patience

        def announce(state: RetryCallState) -> None:
            if self._on_outage and state.attempt_number == 1 and self._has_answered:
                self._on_outage(
                    f"The service is unavailable. Waiting up to {self.patience:g} s for it."
                )

        retrying = Retrying(
            retry=retry_if_exception(should_repeat),
            stop=give_up,
            wait=wait_exponential(0.1, max=2),
            before_sleep=announce,
            reraise=True,
        )
        try:
            return retrying(self._send_once, method, path, read, parts)
        except CasebookError as error:
            if retrying.statistics["attempt_number"] > 1 and is_done(error):
                return None
            raise

    def _send_once(
        self, method: str, path: str, read: Callable[[httpx.Response], Any], parts: Json
    ) -> Any:
        try:
            with self._http.stream(method, path, **parts) as response:
                if not response.is_success:
                    raise self._refusal(response)
                found = read(response)
        except httpx.RequestError as error:
            is_unsent = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            message = f"The service at {self._address} cannot be reached ({error})."
            raise Unavailable(
                "service_unreachable" if is_unsent else "reply_lost", message
            ) from error
        self._has_answered = True
        return found

    def _json(self, response: httpx.Response) -> Any:
        try:
            return json.loads(response.read())
        except ValueError as error:
            raise self._foreign(response) from error

    def _refusal(self, response: httpx.Response) -> CasebookError:
        try:
            said = self._json(response)["error"]
            code, message, param = said["code"], said["message"], said["param"]
        except (LookupError, TypeError):
            return self._foreign(response)
        self._has_answered = True
        if response.status_code == 401:
            message = (
                "The service needs a valid key in CASEBOOK_API_KEY. "
                "The operator makes one with `casebook keys create TENANT`."
            )
        kinds = {status: kind for kind, status in errors.STATUS.items()}
        return kinds.get(response.status_code, CasebookError)(code, message, param)

    def _foreign(self, response: httpx.Response) -> CasebookError:
        kind = Unavailable if response.status_code in (502, 503, 504) else CasebookError
        message = (
            f"{self._address} answered HTTP {response.status_code}, and not as Casebook does. "
            "--url and CASEBOOK_URL take the service's address, without /v1."
        )
        return kind("not_casebook", message)


def _checked(url: str) -> httpx.URL:
    with suppress(httpx.InvalidURL, UnicodeError):
        parsed = httpx.URL(url)
        if parsed.scheme in ("http", "https") and parsed.host:
            return parsed
    raise Invalid("invalid_url", "--url and CASEBOOK_URL take an address like http://HOST:8000.")


def _idempotency_key() -> dict[str, str]:
    return {"Idempotency-Key": uuid.uuid4().hex}


def _given(fields: Mapping[str, Any]) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _encoded(body: Mapping[str, Any], headers: Mapping[str, str] | None = None) -> Json:
    # httpx would raise on NaN or a lone surrogate. The service says where they are.
    content = json.dumps(body, default=_plain)
    return {"content": content, "headers": {"Content-Type": "application/json", **(headers or {})}}


def _plain(value: Any) -> Any:
    """Makes JSON of what rows often hold: numpy's numbers and arrays, dates and decimals."""
    return value.tolist() if hasattr(value, "tolist") else to_jsonable_python(value)

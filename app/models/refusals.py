"""Reads a server's error, in whatever shape it comes, and says what kind of fault it is."""

import math
import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from app.models.language_model import Fault
from casebook.prompting.dialect import EFFORT
from casebook.prompting.tool_turns import SIGNATURE, THINKING


def _any_of(*wordings: str) -> re.Pattern[str]:
    return re.compile("|".join(wordings), re.IGNORECASE)


_NO_CREDIT_KIND = _any_of("insufficient_quota", "billing_hard_limit", "billing_not_active")
_NO_CREDIT = _any_of("credit balance is too low", "insufficient (credit|balance|funds)")
_BAD_KEY = _any_of("api.key not valid", "(invalid|incorrect).api.key", "api.key.(invalid|expired)")
_FILTERED = _any_of(
    "content.?(filter|policy|management policy)", "ResponsibleAIPolicy", "was flagged"
)
_OVERFLOW = _any_of(
    "context.(length|window|size|limit)",
    "(prompt|input) (is )?too long",
    "maximum (model|prompt|sequence) length",
    "exceeds the maximum number of tokens",
    "too many (input )?tokens",
    "reduce the length of",
    r"requested \d+ output tokens",
    "`inputs`.{0,40} must (be <=|have less than)",
)
_RAN_OUT = _any_of("(max_\\w*tokens|output limit).{0,40}(was|been) reached")
_MALFORMED = _any_of(
    "tool_use_failed",
    "json_validate_failed",
    "error parsing tool call",
    "failed to parse (tool call|input at pos)",
)
_GENERATION_RAN_OUT = _any_of("^max.completion.tokens reached")
_IS_MISSING = "(is missing|is required|passed back)"
_WANTED = {
    EFFORT: _any_of(f"tools with {EFFORT}"),
    THINKING: _any_of(f"{THINKING}.{{0,60}}{_IS_MISSING}", f"missing.{{0,20}}{THINKING}"),
    SIGNATURE: _any_of(
        f"thought.?signature.{{0,20}}{_IS_MISSING}", "missing.{0,20}thought.?signature"
    ),
}
_TOO_LARGE = _any_of("request too large")
_UNWANTED = _any_of(
    "support|unknown|unrecogni[sz]ed|unexpected|invalid|deprecated|extra",
    "not (allowed|permitted|accepted|enabled)|cannot|must|should|only",
)
_OUT_OF_RANGE = _any_of(
    "too (large|big|high)|at most|less than|greater than|exceed|maximum|range|[<>]"
)
_NO_SYSTEM_ROLE = _any_of(
    "system.{0,40}(not |un)(supported|allowed)",
    "(not support|unsupported).{0,40}system",
    "roles must alternate",
    "only user and assistant roles",
    "developer instruction is not enabled",
)
_NO_USER_AFTER_TOOL = _any_of("user.{0,12}after.{0,12}tool", "roles must alternate")
_STATUS_OF_KIND = {"rate_limit": 429, "authentication": 401, "invalid_request": 400}
"""For errors that come inside HTTP 200 with no status of their own."""
_READ_CHARACTERS = 4_000


@dataclass(frozen=True)
class Refusal:
    status: int
    """For an error inside HTTP 200, the status that it should have had."""
    message: str
    """The server's own words. They may hold a secret."""
    kind: str
    """Its type and code."""
    param: str
    retry_after: float | None
    generation: str
    """What the model wrote, or why it stopped, if Groq could not read it."""

    @property
    def fault(self) -> Fault:
        # Rate limits speak of quotas, billing and too many tokens, so wording never decides them.
        if _NO_CREDIT_KIND.search(self.kind):
            return Fault.CREDIT
        if self.status == 402:
            return Fault.CREDIT if self.retry_after is None else Fault.RATE_LIMITED
        if self.status == 429:
            return Fault.RATE_LIMITED
        if self.status == 401:
            return Fault.KEY
        # These quote the model, whose words may be those of any other fault.
        if _MALFORMED.search(self._said):
            ran_out = _GENERATION_RAN_OUT.search(self.generation)
            return Fault.OUTPUT_CAP if ran_out else Fault.MALFORMED
        for wording, fault in _WORDINGS:
            if wording.search(self._said):
                return fault
        if self.status in (408, 409, 425) or (self.status >= 500 and self.status != 501):
            return Fault.UNAVAILABLE
        return {403: Fault.KEY, 413: Fault.OVERFLOW}.get(self.status, Fault.SETTINGS)

    @property
    def _said(self) -> str:
        return f"{self.kind} {self.message[:_READ_CHARACTERS]}"

    @property
    def out_of_range(self) -> bool:
        """Whether the server knows the field, and minds its value."""
        return bool(_OUT_OF_RANGE.search(self._said))

    @property
    def too_large(self) -> bool:
        """Whether the prompt and the cap together exceed the context, or a minute's tokens."""
        return self.fault is Fault.OVERFLOW or bool(_TOO_LARGE.search(self._said))

    @property
    def minds_system_role(self) -> bool:
        # A chat template that raises comes back as a 500.
        return self.status in (400, 422, 500) and refuses_system_role(self._said)

    @property
    def minds_user_after_tool(self) -> bool:
        return self.status in (400, 422, 500) and bool(_NO_USER_AFTER_TOOL.search(self._said))

    @property
    def wanted(self) -> str | None:
        """The field that the server asks for, as `Dialect.wanted` names it."""
        asked = (name for name, wording in _WANTED.items() if wording.search(self._said))
        return next(asked, None) if self.status in (400, 422) else None

    def objects_to(self, word: str) -> bool:
        """Whether it refuses a field at any depth, which `param` would give with its path."""
        return self.status in (400, 422) and self.mentions(word)

    def mentions(self, word: str) -> bool:
        return bool(re.search(rf"\b{re.escape(word)}\b", f"{self.param} {self._said}", re.I))

    def blamed(self, fields: Iterable[str]) -> list[str]:
        """Those of `fields` that the server objects to."""
        if self.status not in (400, 422):
            return []
        if self.param:
            return [name for name in fields if name == self.param]
        objects = _UNWANTED.search(self._said) or self.out_of_range
        return [name for name in fields if objects and self.mentions(name)]


_WORDINGS = (
    (_FILTERED, Fault.FILTERED),
    (_RAN_OUT, Fault.OUTPUT_CAP),
    (_OVERFLOW, Fault.OVERFLOW),
    (_NO_CREDIT, Fault.CREDIT),
    (_BAD_KEY, Fault.KEY),
)


def find_refusal(response: httpx.Response, document: Any, text: str) -> Refusal | None:
    """The error in a reply, if there is one. `document` is `text` as JSON, or None."""
    error = _error_in(document)
    if response.is_success and not error:
        return None
    error = error or document
    fields = error if isinstance(error, dict) else {}
    kind = " ".join(str(fields[name]) for name in ("type", "code", "status") if fields.get(name))
    return Refusal(
        status=_implied_status(kind) if response.is_success else response.status_code,
        message=_words(error) or text or response.reason_phrase,
        kind=kind,
        param=str(fields.get("param") or ""),
        retry_after=read_retry_after(response.headers),
        generation=str(fields.get("failed_generation") or ""),
    )


def _error_in(document: Any) -> Any:
    match document:
        case [dict() as first, *_]:
            return _error_in(first)
        case {"error": error} if error:
            return error
        case {"choices": [{"error": error}, *_]} if error:
            return error
        case {"object": "error"}:
            return document
    return None


def _words(error: Any) -> str:
    match error:
        case str():
            return error
        case {"message": str(message), "metadata": {"raw": str(from_provider)}}:
            return f"{message}: {from_provider}"
        case {"message": str(message)} | {"detail": str(message)}:
            return message
        case {"detail": list(problems)} | {"message": {"detail": list(problems)}}:
            # Leaves out each problem's `input`, which echoes fields that are not at fault.
            found = (problem for problem in problems if isinstance(problem, dict))
            return "; ".join(f"{problem.get('loc')}: {problem.get('msg')}" for problem in found)
    return ""


def _implied_status(kind: str) -> int:
    if code := re.search(r"\b[45][0-9][0-9]\b", kind):
        return int(code[0])
    return next((status for name, status in _STATUS_OF_KIND.items() if name in kind), 502)


def read_retry_after(headers: Mapping[str, str]) -> float | None:
    """Seconds to wait, from milliseconds, seconds or a date."""
    readings = (
        ("retry-after-ms", lambda value: float(value) / 1000),
        ("retry-after", float),
        ("retry-after", lambda value: parsedate_to_datetime(value).timestamp() - time.time()),
    )
    for name, read in readings:
        try:
            seconds: float = read(headers[name])
        except (KeyError, ValueError, OverflowError):
            continue
        if math.isfinite(seconds):
            return max(seconds, 0.0)
    return None


def refuses_system_role(said: str) -> bool:
    return bool(_NO_SYSTEM_ROLE.search(said))

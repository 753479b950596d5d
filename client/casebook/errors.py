"""What Casebook refuses, and why."""


class CasebookError(Exception):
    """A refusal whose message names the cause and the fix. `param` is the field at fault."""

    def __init__(self, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.param = param

    def __str__(self) -> str:
        return self.message

    def __reduce__(self) -> tuple[type, tuple[str, str, str | None]]:
        return type(self), (self.code, self.message, self.param)


class Invalid(CasebookError):
    """The request or its data cannot be used as given."""


class TooLarge(CasebookError):
    """The input is past a stated size limit."""


class Unauthorized(CasebookError):
    """No valid API key came with the request."""


class Forbidden(CasebookError):
    """The operator does not allow this."""


class NotFound(CasebookError):
    """The tenant has no such thing."""


class Conflict(CasebookError):
    """The thing is not in a state that allows this."""


class OverQuota(CasebookError):
    """The tenant has as many jobs or requests open as the operator allows."""


class Unavailable(CasebookError):
    """A part of the service is down. The same request may work later."""


STATUS: dict[type[CasebookError], int] = {
    Unauthorized: 401,
    Forbidden: 403,
    NotFound: 404,
    Conflict: 409,
    TooLarge: 413,
    Invalid: 422,
    OverQuota: 429,
    Unavailable: 503,
}

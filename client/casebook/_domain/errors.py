"""What Casebook refuses, and why. The API maps each class to a status code."""


class CasebookError(Exception):
    """A refusal whose message names the cause and the cure. `param` is the field at fault."""

    def __init__(self, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.param = param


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


class Unavailable(CasebookError):
    """A part of the service is down. The same request may work later."""

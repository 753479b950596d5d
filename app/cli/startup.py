"""Reads the variables and opens the database, with a refusal in place of any traceback.

No refusal quotes a value, since most of them hold a secret.
"""

import logging
import re
from typing import TYPE_CHECKING, TypeVar

from pydantic import ValidationError
from pydantic_settings import BaseSettings, SettingsError

from app.settings import Settings
from casebook.errors import CasebookError, Invalid, Unavailable

if TYPE_CHECKING:
    from app.store.context import Context

Variables = TypeVar("Variables", bound=BaseSettings)

_DATABASE_URL = re.compile(r"(postgres(ql)?|sqlite)(\+\w+)?://")
_REDIS_URL = re.compile(r"rediss?://([^/]*@)?([^:/@]*|\[.*\])(:\d{1,5})?(/\d*)?(\?|$)")


def read_variables(kind: type[Variables]) -> Variables:
    try:
        return kind()
    except ValidationError as error:
        fault = error.errors()[0]
        name, *inside = map(str, fault["loc"])
        variable = name if name.isupper() else f"CASEBOOK_{name.upper()}"
        place = f" at `{'.'.join(inside)}`" if inside else ""
        raise _bad(variable, f"{fault['msg'].removeprefix('Value error, ')}{place}") from error
    except SettingsError as error:
        name = "QUOTAS" if '"quotas"' in str(error) else "ENDPOINTS"
        raise _bad(f"CASEBOOK_{name}", "it must be a JSON object") from error


def read_settings() -> Settings:
    settings = read_variables(Settings)
    if settings.log_level.upper() not in logging.getLevelNamesMapping():
        raise _bad("CASEBOOK_LOG_LEVEL", "it must be DEBUG, INFO, WARNING or ERROR")
    if settings.database_url and not _DATABASE_URL.match(settings.database_url.get_secret_value()):
        raise _bad("DATABASE_URL", "it must be like postgresql://USER:PASSWORD@HOST:5432/NAME")
    if settings.redis_url and not _REDIS_URL.match(settings.redis_url.get_secret_value()):
        raise _bad("REDIS_URL", "it must be like redis://HOST:6379/0")
    return settings


def open_context(settings: Settings, beside_others: bool = False) -> "Context":
    """Opens the database, and migrates it."""
    from app.store.context import Context

    try:
        return Context.open(settings, beside_others)
    except OSError as error:
        raise _bad("CASEBOOK_HOME", f"{error.strerror}: {error.filename}") from error
    except Exception as error:
        if isinstance(error, CasebookError) and not isinstance(error, Unavailable):
            raise
        message = (
            "The database at DATABASE_URL cannot be opened. Check that it is up, and the URL's "
            "user, password, host, port and name."
            if settings.database_url
            else f"The database in {settings.home} cannot be opened. Check its file, casebook.db."
        )
        raise Unavailable("database_unavailable", message) from error


def _bad(variable: str, reason: str) -> Invalid:
    return Invalid("invalid_variable", f"{variable} cannot be used: {reason}.")

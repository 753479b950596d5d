"""Keeps callers' keys, secrets and headers encrypted at rest."""

import base64
import hashlib
import json
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from filelock import FileLock
from pydantic import SecretStr

from app.settings import Settings
from casebook.errors import Conflict
from casebook.schemas.job import JobSpec
from casebook.schemas.values import Value

SpecT = TypeVar("SpecT", bound=JobSpec)
Name = TypeVar("Name", bound=str)
Part = TypeVar("Part", bound=Value)

_SECRET_FIELDS = ("api_key", "secret", "headers")


class Vault:
    def __init__(self, settings: Settings) -> None:
        given = settings.secret_key
        phrases = given.get_secret_value() if given else _key_file(settings.home)
        # The first encrypts and all decrypt, which is how the secret key is rotated.
        self._fernet = MultiFernet(_fernet(phrase.strip()) for phrase in phrases.split(","))

    def seal(self, spec: JobSpec) -> str:
        """Its secrets, encrypted. Empty if it has none."""
        plain = {
            name: secret
            for name, part in (*spec.llms.items(), *_receivers(spec).items())
            if any((secret := _secrets_of(part)).values())
        }
        return self._fernet.encrypt(json.dumps(plain).encode()).decode() if plain else ""

    def unseal(self, spec: SpecT, sealed: str, new_keys: bool = False) -> SpecT:
        """With its secrets put back.

        A caller who brings `new_keys` can do without old ones whose secret key was lost.
        """
        try:
            plain = json.loads(self._decrypt(sealed)) if sealed else {}
        except Conflict:
            if not new_keys:
                raise
            return spec

        def opened(parts: Mapping[Name, Part]) -> dict[Name, Part]:
            return {
                name: type(part)(**dict(part) | plain[name])
                for name, part in parts.items()
                if name in plain
            }

        return spec.with_llms(opened(spec.llms)).model_copy(update=opened(_receivers(spec)))

    def reseal(self, sealed: str) -> str:
        return self._fernet.encrypt(self._decrypt(sealed)).decode()

    def _decrypt(self, sealed: str) -> bytes:
        try:
            return self._fernet.decrypt(sealed)
        except InvalidToken as error:
            raise Conflict(
                "secret_key_mismatch",
                "The job's model key cannot be decrypted. The API and every worker need the "
                "CASEBOOK_SECRET_KEY, or the CASEBOOK_HOME, that the job was submitted under.",
            ) from error


def _receivers(spec: JobSpec) -> dict[str, Value]:
    """The parts other than models that may hold secrets."""
    return {name: part for name in ("scorer", "webhook") if (part := getattr(spec, name))}


def _secrets_of(part: Value) -> dict[str, object]:
    def revealed(value: SecretStr | Mapping[str, SecretStr] | None) -> object:
        if isinstance(value, Mapping):
            return {name: revealed(each) for name, each in value.items()}
        return value.get_secret_value() if value else None

    return {name: revealed(value) for name, value in part if name in _SECRET_FIELDS}


def _fernet(phrase: str) -> Fernet:
    # Stretched, since operators choose the phrase.
    key = hashlib.scrypt(phrase.encode(), salt=b"casebook", n=2**14, r=8, p=1, dklen=32)
    return Fernet(base64.urlsafe_b64encode(key))


def _key_file(home: Path) -> str:
    path = home / "secret.key"
    with FileLock(home / "secret.key.lock"):
        path.touch(mode=0o600)
        if not path.read_text():
            path.write_text(secrets.token_urlsafe(32))
        return path.read_text()

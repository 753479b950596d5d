"""Keeps callers' model keys and headers encrypted at rest."""

import base64
import hashlib
import json
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from filelock import FileLock
from pydantic import SecretStr

from app.settings import Settings
from casebook._domain.errors import Conflict
from casebook._domain.job import JobSpec, Role
from casebook._domain.llm import LlmSpec
from casebook._domain.spec import ScorerSpec


class Vault:
    def __init__(self, settings: Settings) -> None:
        given = settings.secret_key
        phrases = given.get_secret_value() if given else _key_file(settings.home)
        # The first encrypts and all decrypt, which is how the secret key is rotated.
        self._fernet = MultiFernet(_fernet(phrase.strip()) for phrase in phrases.split(","))

    def seal(self, llms: Mapping[Role, LlmSpec], scorer: ScorerSpec | None = None) -> str:
        """Their secrets, encrypted. Empty if they have none."""
        plain: dict[str, object] = {
            role: {
                "api_key": llm.api_key.get_secret_value() if llm.api_key else None,
                "headers": _revealed(llm.headers),
            }
            for role, llm in llms.items()
            if llm.api_key or llm.headers
        }
        if scorer and scorer.headers:
            plain["scorer"] = {"headers": _revealed(scorer.headers)}
        return self._fernet.encrypt(json.dumps(plain).encode()).decode() if plain else ""

    def unseal(self, spec: JobSpec, sealed: str) -> dict[Role, LlmSpec]:
        """The job's models, with their secrets put back."""
        plain = self._opened(sealed)
        return {
            role: LlmSpec.model_validate(llm.model_dump() | plain.get(role, {}))
            for role, llm in spec.llms.items()
        }

    def unseal_scorer(self, spec: JobSpec, sealed: str) -> ScorerSpec | None:
        if spec.scorer is None:
            return None
        return ScorerSpec(**spec.scorer.model_dump() | self._opened(sealed).get("scorer", {}))

    def unseal_for_change(self, spec: JobSpec, sealed: str, new_keys: bool) -> dict[Role, LlmSpec]:
        """A caller who brings `new_keys` can do without old ones whose secret key was lost."""
        try:
            return self.unseal(spec, sealed)
        except Conflict:
            if not new_keys:
                raise
            return spec.llms

    def reseal(self, sealed: str) -> str:
        return self._fernet.encrypt(self._decrypt(sealed)).decode()

    def _opened(self, sealed: str) -> dict[str, Any]:
        return json.loads(self._decrypt(sealed)) if sealed else {}

    def _decrypt(self, sealed: str) -> bytes:
        try:
            return self._fernet.decrypt(sealed)
        except InvalidToken as error:
            raise Conflict(
                "secret_key_mismatch",
                "The job's model key cannot be decrypted. The API and every worker need the "
                "CASEBOOK_SECRET_KEY, or the CASEBOOK_HOME, that the job was submitted under.",
            ) from error


def _revealed(headers: Mapping[str, SecretStr]) -> dict[str, str]:
    return {name: value.get_secret_value() for name, value in headers.items()}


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

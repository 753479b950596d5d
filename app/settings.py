"""The environment variables. docs/operations.md describes them."""

import socket
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from casebook.schemas.llm import LOCAL, LlmSpec
from casebook.schemas.values import Value

Seconds = Annotated[float, Field(gt=0)]


class NamedEndpoint(LlmSpec):
    """An endpoint from the operator's configuration."""

    max_jobs: Annotated[int, Field(ge=1)] | None = None
    """How many jobs may run on it at once."""


class Quota(Value):
    """What one tenant may have at once."""

    active_jobs: Annotated[int, Field(ge=0)] = 100_000
    stored_bytes: Annotated[int, Field(ge=0)] = 10**13
    open_requests: Annotated[int, Field(ge=0)] = 10_000
    """In each API process."""


_NO_QUOTA = Quota()


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="CASEBOOK_",
        env_ignore_empty=True,
        populate_by_name=True,
        hide_input_in_errors=True,
    )

    database_url: SecretStr | None = Field(default=None, validation_alias="DATABASE_URL")
    redis_url: SecretStr | None = Field(default=None, validation_alias="REDIS_URL")
    home: Path = Field(default_factory=lambda: Path.home() / ".casebook")
    secret_key: SecretStr | None = None

    allowed_llm_hosts: Annotated[list[str], NoDecode] = []
    endpoints: dict[str, NamedEndpoint] = {}
    quotas: dict[str, Quota] = {}
    """By tenant. `*` is for all."""
    local_model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    local_precision: Literal["float32", "bfloat16"] = "float32"
    embedding_model: str = "sentence-transformers/all-MiniLM-L6-v2"
    """If it is not set, a pool in another language than English gets a multilingual model."""
    embedding_device: str = "cpu"

    worker_slots: Annotated[int, Field(ge=1)] = 8
    lease_seconds: Seconds = 20
    sweep_seconds: Seconds = 2
    slice_seconds: Seconds = 10
    backoff_seconds: Seconds = 0.5
    shutdown_seconds: Seconds = 20
    log_level: str = "INFO"

    @property
    def heartbeat_file(self) -> Path:
        """A worker touches it after each sweep, for `casebook worker --check`."""
        return self.home / f"worker-{socket.gethostname()}.alive"

    def quota_of(self, tenant: str) -> Quota:
        shared, own = (self.quotas.get(name, _NO_QUOTA) for name in ("*", tenant))
        return shared.model_copy(update=own.model_dump(exclude_unset=True))

    @field_validator("allowed_llm_hosts", mode="before")
    @classmethod
    def _split_hosts(cls, hosts: object) -> object:
        return hosts.lower().replace(",", " ").split() if isinstance(hosts, str) else hosts

    @field_validator("endpoints")
    @classmethod
    def _check_endpoints(cls, endpoints: dict[str, NamedEndpoint]) -> dict[str, NamedEndpoint]:
        for name, endpoint in endpoints.items():
            if name != LOCAL and not (endpoint.base_url and endpoint.model):
                raise ValueError(f"the endpoint {name!r} needs a base_url and a model")
        return endpoints

"""The model that answers for a result. Serving is outside the job's budget."""

from dataclasses import dataclass
from typing import Any

from app.models.endpoints import admit, check_host, with_output_of
from app.serving.prompts import Served
from app.store.context import Context
from casebook.schemas.llm import LlmSpec


@dataclass(frozen=True)
class Target:
    tenant: str
    job_id: str
    llm: LlmSpec
    dialect: dict[str, Any] | None
    """None if the job never called this model."""


def target_of(context: Context, served: Served, given: LlmSpec | None, any_host: bool) -> Target:
    """The caller's own model if given, which gets none of the job's secrets. Else the job's."""
    spec = served.job.spec
    if given:
        llm = admit(given, context.settings, "llm", any_host=any_host)
        return Target(
            served.tenant, served.job.id, with_output_of(llm, spec.target, context.settings), None
        )
    role = spec.playing("target_llm")
    llm = context.vault.unseal(spec, served.inputs.secrets).llms[role]
    # The allow-list may have changed since the job was submitted.
    check_host(llm, context.settings, role, any_host=any_host)
    return Target(served.tenant, served.job.id, llm, served.inputs.dialects.get(role))

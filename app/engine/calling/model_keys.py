"""Names the model behind a stored reply, so that no other model's replies are taken for its own."""

import hashlib
import json

from app.planning.budget import Stage
from casebook.schemas.job import JobSpec
from casebook.schemas.llm import Role

ROLE_OF: dict[Stage, Role] = {
    "prepare": "teacher_llm",
    "search": "llm",
    "generator": "llm",
    "cascade": "target_llm",
    "holdout": "target_llm",
    "backlog": "target_llm",
}

SHAPES_REPLIES = (
    "endpoint",
    "base_url",
    "model",
    "api",
    "temperature",
    "extra_body",
    "max_output_tokens",
)
"""Stored keys depend on these, so a change needs a migration."""


def model_key(spec: JobSpec, role: Role) -> str:
    """A digest of the role's server, model and settings, and of those of any judge."""
    roles: list[Role] = [role, "judge_llm"] if spec.task.metric == "judge" else [role]
    llms = [spec.llms[spec.playing(each)].model_dump(mode="json") for each in roles]
    named = [[llm[name] for name in SHAPES_REPLIES] for llm in llms]
    return hashlib.sha256(json.dumps(named, sort_keys=True).encode()).hexdigest()[:16]

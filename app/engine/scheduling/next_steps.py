"""The command that goes on with a paused job, for the terminal and the report alike."""

from collections.abc import Mapping
from typing import Any

from app.models.language_model import Fault
from casebook._scorer import is_hosted


def resume_command(job_id: str, code: str, spec: Mapping[str, Any]) -> str:
    """`code` is that of the job's error."""
    command = f"casebook resume {job_id}" + " --metric FILE.py:FUNCTION" * is_hosted(spec)
    needs_key = code in (Fault.KEY, "secret_key_mismatch") and spec["llm"]["base_url"]
    return f"CASEBOOK_LLM_API_KEY=... {command} --new-key" if needs_key else command

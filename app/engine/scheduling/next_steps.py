"""The command that goes on with a paused job, for the terminal and the report alike."""

from app.models.language_model import Fault
from casebook.schemas.job import Job
from casebook.scorer import is_hosted


def resume_command(job: Job) -> str:
    command = f"casebook resume {job.id}"
    if is_hosted(job.spec):
        command += " --metric FILE.py:FUNCTION"
    if job.error and job.error.code in (Fault.KEY, "secret_key_mismatch") and job.spec.llm.base_url:
        return f"CASEBOOK_LLM_API_KEY=... {command} --new-key"
    return command

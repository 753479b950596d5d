"""The command that goes on with a paused job, for the terminal and the report alike."""

from app.engine.calling.budget_notices import OUT_OF_BUDGET
from app.models.language_model import Fault
from casebook.schemas.job import Job
from casebook.schemas.spec import Budget
from casebook.scorer import is_hosted


def resume_command(job: Job) -> str:
    command = f"casebook resume {job.id}"
    if is_hosted(job.spec):
        command += " --metric FILE.py:FUNCTION"
    if job.error and job.error.code == OUT_OF_BUDGET:
        cap = next(name for name in Budget.model_fields if f"`budget.{name}`" in job.error.message)
        command += f" --{cap.replace('_', '-')} N"
    if not (job.error and job.error.code in (Fault.KEY, "secret_key_mismatch")):
        return command
    # A named endpoint's key is the operator's to replace.
    roles = [role for role, llm in job.spec.llms.items() if llm.base_url]
    suspects = [role for role in roles if job.error.role in (role, None)]
    if not suspects:
        return command
    command = f"CASEBOOK_LLM_API_KEY=... {command} --new-key"
    if len(job.spec.llms) == 1:
        return command
    # Spelt out, so that running it again cannot give this key to the next model that is refused.
    return f"{command} --role {suspects[0] if len(suspects) == 1 else 'ROLE'}"

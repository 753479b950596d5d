"""What to do about a job that has stopped, for the terminal and the report alike."""

import shlex
from dataclasses import dataclass, replace

from app.engine.calling.budget_notices import OUT_OF_BUDGET
from app.models.language_model import Fault
from casebook.schemas.job import Job
from casebook.schemas.llm import Role
from casebook.schemas.spec import Budget
from casebook.scorer import is_hosted

_KEY_VARIABLE = "CASEBOOK_LLM_API_KEY=..."
_RESTART = "in CASEBOOK_ENDPOINTS, and restart the service and its workers"
_PAYS_AGAIN = "That pays again for the rows already answered, which `casebook output` gives free"


@dataclass(frozen=True)
class Step:
    advice: str
    """What must be done first, or filled in. It leads up to the command."""
    command: str


def next_steps(job: Job, url: str | None = None) -> list[Step]:
    """The ways to go on, the likeliest first. `url` is the service's, if commands must name it."""
    flags = " --metric FILE.py:FUNCTION" if is_hosted(job.spec) else ""
    if url:
        flags += f" --url {shlex.quote(url)}"
    return [replace(step, command=step.command + flags) for step in _steps(job)]


def refused_role(job: Job) -> Role | None:
    """The model whose server stopped the job by refusing it, as it does a retired one."""
    return job.error.role if job.error and job.error.code == Fault.SETTINGS else None


def _steps(job: Job) -> list[Step]:
    resume = f"casebook resume {job.id}"
    if role := refused_role(job):
        return _after_refusal(job, role, resume)
    if job.status != "paused":
        return []
    error = job.error
    if error and error.code == OUT_OF_BUDGET:
        cap = next(name for name in Budget.model_fields if f"`budget.{name}`" in error.message)
        return [Step("To go on, with a higher cap as N", f"{resume} --{cap.replace('_', '-')} N")]
    # The caller has no key to give for a named endpoint.
    endpoint = job.spec.llms[error.role].endpoint if error and error.role else None
    if error and error.code == Fault.CREDIT:
        if endpoint:
            return [Step(f"The operator must add credit for the endpoint {endpoint}. Then", resume)]
        return [
            Step("Add credit to the key's account. Then", resume),
            *_new_key(job, error.role, "Or go on with another account's key"),
        ]
    if error and error.code in (Fault.KEY, "secret_key_mismatch"):
        if endpoint:
            advice = f"The operator must replace the key of the endpoint {endpoint} {_RESTART}"
            return [Step(f"{advice}. Then", resume)]
        if steps := _new_key(job, error.role, "To go on, with the right key"):
            return steps
    return [Step("To go on", resume)]


def _after_refusal(job: Job, role: Role, resume: str) -> list[Step]:
    steps = [_other_model(job, role)]
    if job.status == "paused":
        steps.append(Step("Or, if the model is back", resume))
    if not job.spec.is_scored:
        steps.append(Step("To get the answers so far", f"casebook output {job.id}"))
    return steps


def _new_key(job: Job, at_fault: Role | None, opening: str) -> list[Step]:
    llms = job.spec.llms
    suspects = [role for role, llm in llms.items() if llm.base_url and at_fault in (role, None)]
    advice = f"{opening} in place of the dots"
    command = f"{_KEY_VARIABLE} casebook resume {job.id} --new-key"
    if len(suspects) > 1:
        advice += f", and whose it is as ROLE ({' or '.join(suspects)})"
        command += " --role ROLE"
    elif suspects and len(llms) > 1:
        # Spelt out, so that a second run cannot give this key to the next model that is refused.
        command += f" --role {suspects[0]}"
    return [Step(advice, command)] if suspects else []


def _other_model(job: Job, role: Role) -> Step:
    llm, rerun = job.spec.llms[role], f"casebook rerun {job.id}"
    cost = "" if job.spec.is_scored else f". {_PAYS_AGAIN}"
    if llm.endpoint:
        advice = (
            f"The operator must give the endpoint {llm.endpoint} a model that works {_RESTART}. "
            "Then run the job again, on that model"
        )
        return Step(advice + cost, f"{rerun} --endpoint {shlex.quote(llm.endpoint)}")
    advice = (
        "A job cannot change its model. To run it again on another, give that model as NAME, and "
        "its key in place of the dots (add --base-url for another server)"
    )
    return Step(advice + cost, f"{_KEY_VARIABLE} {rerun} --model NAME")

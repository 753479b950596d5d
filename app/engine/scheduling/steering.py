"""Cancelling, pausing and resuming a job. Asking for the state it is in already is no error."""

from collections.abc import Mapping

from app.engine.submission.checks import check_parts, check_prices
from app.models.endpoints import admitted
from app.models.remote_scorer import admit_scorer
from app.planning.budget import check_covers_usage, check_reaches_result
from app.store import checkpoints, jobs
from app.store.context import Context
from casebook.errors import Conflict, Invalid
from casebook.schemas.job import ACTIVE, Job, JobSpec, Spend
from casebook.schemas.llm import COMPARED, LlmSpec, Role
from casebook.schemas.requests import ResumeRequest
from casebook.schemas.values import Notice

_ON_REQUEST = Notice(code="paused_on_request", message="The job was paused. Resume it to go on.")


def cancel(context: Context, tenant: str, job: Job) -> Job:
    jobs.stop(context.db, job.id, [*ACTIVE, "paused"], "cancelled", None)
    return _expect(jobs.get(context.db, tenant, job.id), "cancelled")


def pause(context: Context, tenant: str, job: Job) -> Job:
    jobs.stop(context.db, job.id, ACTIVE, "paused", _ON_REQUEST)
    return _expect(jobs.get(context.db, tenant, job.id), "paused")


def resume(context: Context, tenant: str, job: Job, request: ResumeRequest, any_host: bool) -> Job:
    if job.status in ACTIVE and not request.model_fields_set:
        return job
    if job.status == "paused":
        spec = _revised(context, job, request, any_host)
        secrets = context.vault.seal(spec)
        quota = context.settings.quota_of(tenant)
        if jobs.requeue(context.db, tenant, job.id, spec.without_secrets(), secrets, quota):
            return jobs.get(context.db, tenant, job.id)
    fix = "Pause it first." if job.status in ACTIVE else "Use `continue_from` in a new job."
    raise Conflict("job_not_paused", f"The job is {job.status}, not paused. {fix}")


def _revised(context: Context, job: Job, request: ResumeRequest, any_host: bool) -> JobSpec:
    budget = job.spec.budget.model_copy(update=request.budget.model_dump(exclude_unset=True))
    if budget.max_calls > job.spec.most_calls:
        message = f"`budget.max_calls` may be at most {job.spec.most_calls} for this kind of job."
        raise Invalid("invalid_field", message, "budget.max_calls")
    inputs = jobs.inputs(context.db, job.id)
    if request.budget.model_fields_set:
        used = Spend(**job.usage.model_dump(exclude={"estimated"}, exclude_none=True))
        check_covers_usage(request.budget, used)
        allocation = inputs.plan.allocate(budget)
        if "search" in allocation and checkpoints.result(context.db, job.id) is None:
            check_reaches_result(budget, allocation, used)
    secrets = request.llms
    if unknown := secrets.keys() - job.spec.llms.keys():
        role = min(unknown)
        raise Invalid("no_such_model", f"The job has no `{role}`. Give the key as `llm`.", role)
    before = context.vault.unseal(job.spec, inputs.secrets, new_keys=bool(secrets))
    llms = before.llms
    twins = {twin: secrets[role] for role in secrets for twin in _sharing_key(llms, role)}
    secrets = twins | secrets
    for role, new in secrets.items():
        llms[role] = llms[role].model_copy(update=new.model_dump(exclude_unset=True))
    llms = admitted(llms, secrets, context.settings, any_host=any_host)
    if scorer := request.scorer or before.scorer:
        admit_scorer(scorer, context.settings, any_host=any_host)
    spec = before.with_llms(llms).model_copy(update={"budget": budget, "scorer": scorer})
    check_parts(spec)
    check_prices(spec)
    return spec


def _sharing_key(llms: Mapping[Role, LlmSpec], role: Role) -> list[Role]:
    """The roles that had one key, and so keep having one.

    They are those with the same model, and compared models on its server with the same secrets.
    """
    ours = llms[role]
    access = ours.base_url, ours.api_key, ours.headers
    return [
        other
        for other, llm in llms.items()
        if llm == ours or (other in COMPARED and (llm.base_url, llm.api_key, llm.headers) == access)
    ]


def _expect(job: Job, status: str) -> Job:
    if job.status != status:
        raise Conflict(
            "job_finished", f"The job has ended as {job.status}, so it cannot be {status}."
        )
    return job

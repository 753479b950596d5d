"""Submitting a job of any kind, and estimating one."""

import hashlib
import json
from dataclasses import replace
from typing import Any

from app.engine.kinds import KINDS
from app.engine.submission.checks import check_parts, check_prices
from app.engine.submission.draft import Draft, Submitter
from app.models.remote_scorer import admit_scorer
from app.models.webhook import admit_webhook
from app.planning.budget import total_of
from app.rows import Packed
from app.store import jobs, quotas
from casebook.schemas.job import Job
from casebook.schemas.replies import Estimate, SamplePrompt
from casebook.schemas.requests import JobRequest


def submit(by: Submitter, request: JobRequest, key: str | None) -> Job:
    """Stores the job, unless the Idempotency-Key `key` has made one already."""
    context, tenant = by.context, by.tenant
    digest = _digest(request) if key else ""
    if key and (first := jobs.find_repeat(context.db, tenant, key, digest)):
        return first
    quota = context.settings.quota_of(tenant)
    # Also before the rows are checked, which takes a while.
    with context.db.reading() as connection:
        quotas.check(context.db, connection, tenant, quota, more_jobs=1)
    draft = _draft(by, request)
    new = jobs.NewJob(
        spec=draft.spec.without_secrets(),
        inputs=jobs.JobInputs(draft.plan, context.vault.seal(draft.spec), draft.dialects),
        warnings=draft.warnings,
        inline=[source.inline for source in draft.sources.values() if source.inline],
        inherited=draft.inherited,
    )
    return jobs.create(context.db, tenant, new, key, digest, quota)


def estimate(by: Submitter, request: JobRequest) -> Estimate:
    draft = _draft(by, request)
    preview = KINDS[request.kind].preview(draft)
    total = total_of(preview.allocation)
    return Estimate(
        **total.model_dump(exclude={"cost"}),
        cost=total.cost if any(llm.price for llm in draft.spec.llms.values()) else None,
        phases={stage: work.total for stage, work in preview.allocation.items()},
        rows=preview.rows,
        sample_prompt=SamplePrompt(
            messages=list(preview.prompt.messages), text=preview.prompt.text
        ),
        warnings=draft.warnings,
        spec=draft.spec.without_secrets(),
    )


def _draft(by: Submitter, request: JobRequest) -> Draft[Any, Any]:
    settings = by.context.settings
    if request.webhook:
        admit_webhook(request.webhook, settings, any_host=by.any_host)
    draft = KINDS[request.kind].plan(by, request)
    stated = {
        name: getattr(request, name) for name in {"name", "webhook"} & request.model_fields_set
    }
    spec = draft.spec.model_copy(update=stated)
    if spec.scorer:
        admit_scorer(spec.scorer, settings, any_host=by.any_host)
    check_parts(spec)
    check_prices(spec)
    return replace(draft, spec=spec)


def _digest(request: JobRequest) -> str:
    """Of the request as JSON, with its secrets masked. The rows go in one by one."""
    packed = {name: rows for name, rows in request if isinstance(rows, Packed)}
    # No text that was let in holds a NUL.
    marked = request.model_copy(update=dict.fromkeys(packed, "\0"))
    first, *rest = json.dumps(marked.model_dump(exclude_unset=True), default=str).split('"\\u0000"')
    digest = hashlib.sha256(first.encode())
    for rows, after in zip(packed.values(), rest, strict=False):
        for number, row in enumerate(rows):
            digest.update(f"{', ' if number else '['}{json.dumps(row)}".encode())
        digest.update(f"]{after}".encode())
    return digest.hexdigest()

"""Submitting a job of any kind, and estimating one."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from app.engine.calling.model_keys import ROLE_OF
from app.engine.kinds import KINDS
from app.engine.submission.checks import check_parts, check_prices
from app.engine.submission.draft import Draft, Submitter
from app.models.remote_scorer import admit_scorer
from app.models.webhook import admit_webhook
from app.planning.budget import Allocation, Stage, total_of
from app.rows import Packed
from app.store import jobs, quotas
from casebook.schemas.job import Job, JobSpec, Spend, Totals
from casebook.schemas.llm import COMPARED, Role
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
    likely = preview.expected
    return Estimate(
        **dict(_shown(total_of(preview.allocation), draft.spec, draft.spec.llms)),
        phases=_phases(preview.allocation, draft.spec),
        expected=_shown(likely, draft.spec, draft.spec.llms) if likely else None,
        rows=preview.rows,
        sample_prompt=SamplePrompt(
            messages=list(preview.prompt.messages), text=preview.prompt.text
        ),
        warnings=draft.warnings,
        spec=draft.spec.without_secrets(),
    )


def _phases(allocation: Allocation, spec: JobSpec) -> dict[str, Totals]:
    """A cascade is fitted in the `generator` phase, so its calls are shown there."""
    spends: dict[str, Spend] = defaultdict(Spend)
    roles: dict[str, list[Role]] = defaultdict(list)
    for stage, work in allocation.items():
        phase = "generator" if stage == "cascade" else stage
        spends[phase] += work.total
        roles[phase] += _called_in(stage, spec) if work.count else []
    return {phase: _shown(spend, spec, roles[phase]) for phase, spend in spends.items()}


def _shown(spend: Spend, spec: JobSpec, roles: Iterable[Role]) -> Totals:
    """A spend as callers see it. Its cost is null unless each of the `roles` has a price."""
    totals = Totals(**dict(spend))
    return totals.replace(cost=None) if spend.calls and not spec.has_prices(roles) else totals


def _called_in(stage: Stage, spec: JobSpec) -> list[Role]:
    roles: list[Role] = [ROLE_OF[stage]]
    if stage == "prepare" and not spec.task.rationales:
        roles = ["target_llm"]
    if stage == "holdout":
        roles += [role for role in spec.llms if role in ("against_llm", *COMPARED)]
    if spec.task.metric == "judge":
        roles.append("judge_llm")
    return roles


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
    check_prices(spec, "llm" if request.kind == "optimize" else "target_llm")
    return replace(draft, spec=spec)


def _digest(request: JobRequest) -> str:
    """Digests the request as JSON, with its secrets masked. The rows go in one by one."""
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

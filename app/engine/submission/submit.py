"""Submitting a job, and estimating one."""

import hashlib
import json
from dataclasses import replace

from app.engine.submission.continued import draft_continued
from app.engine.submission.draft import Draft, check_parts, check_prices
from app.engine.submission.evaluation import draft_evaluation
from app.engine.submission.fresh import draft_fresh
from app.engine.submission.rates import recipe_prompts, sample_prompts
from app.evaluation.allocation import allocate
from app.models.remote_scorer import admit_scorer
from app.models.webhook import admit_webhook
from app.rows import Packed
from app.store import jobs, quotas
from app.store.context import Context
from casebook.errors import Invalid
from casebook.schemas.job import Job
from casebook.schemas.plan import Split
from casebook.schemas.prompt import Prompt
from casebook.schemas.replies import Estimate, SamplePrompt
from casebook.schemas.spec import JobRequest


def submit(
    context: Context, tenant: str, request: JobRequest, key: str | None, *, any_host: bool
) -> Job:
    """`key` is the Idempotency-Key."""
    digest = _digest(request) if key else ""
    if key and (first := jobs.find_repeat(context.db, tenant, key, digest)):
        return first
    quota = context.settings.quota_of(tenant)
    # Also before the rows are checked, which takes a while.
    with context.db.reading() as connection:
        quotas.check(context.db, connection, tenant, quota, more_jobs=1)
    draft = _draft(context, tenant, request, any_host)
    new = jobs.NewJob(
        spec=draft.spec.without_secrets(),
        inputs=jobs.JobInputs(draft.plan, context.vault.seal(draft.spec), draft.dialects),
        warnings=draft.warnings,
        inline=[source.inline for source in draft.sources.values() if source.inline],
        state=draft.state,
        race=draft.race,
        result=draft.result,
    )
    return jobs.create(context.db, tenant, new, key, digest, quota)


def estimate(context: Context, tenant: str, request: JobRequest, *, any_host: bool) -> Estimate:
    draft = _draft(context, tenant, request, any_host)
    spec, plan = draft.spec, draft.plan
    rows = draft.sources[plan.pool_dataset].rows
    pool, allocation = plan.pool_rows(len(rows)), allocate(spec.budget, plan)
    if spec.search.candidates and not spec.evaluate:
        all_pairs = (len(spec.search.candidates) + bool(spec.search.current_rows)) * len(
            plan.search_rows
        )
        pair, pairs = plan.rates.pair, min(all_pairs, allocation.search_pairs)
        # What the search cannot use goes to the race, if there is one.
        left = pair * (allocation.search_pairs - pairs) * bool(plan.generator_pairs)
        allocation = replace(allocation, search=pair * pairs, generator=allocation.generator + left)
    prompt = _sample_prompt(draft, pool)
    total = allocation.total
    phases = ["prepare"] * bool(plan.taught_rows) + ["search", "generator", "holdout"]
    return Estimate(
        **total.model_dump(exclude={"cost"}),
        cost=total.cost if any(llm.price for llm in spec.llms.values()) else None,
        phases={name: getattr(allocation, name) for name in phases},
        rows={
            "pool": len(set(pool) - set(plan.search_rows * plan.cross_fitted)),
            "validation": len(plan.search_rows if plan.cross_fitted else plan.race_rows),
            "holdout": len(plan.holdout_rows),
        },
        sample_prompt=SamplePrompt(messages=list(prompt.messages), text=prompt.text),
        warnings=draft.warnings,
        spec=spec.without_secrets(),
    )


def _sample_prompt(draft: Draft, pool: list[int]) -> Prompt:
    spec, plan = draft.spec, draft.plan
    split: Split = "holdout" if spec.evaluate else "validation"
    number = (plan.search_rows or plan.holdout_rows)[0]
    query = draft.sources[plan.dataset_of(split)].rows[number]
    is_in_pool = plan.dataset_of(split) == plan.pool_dataset
    others = [row for row in pool if not (is_in_pool and row == number)]
    rows = draft.sources[plan.pool_dataset].rows
    if draft.result:
        return recipe_prompts(spec, draft.result.recipe, rows, others, [query])[0]
    return sample_prompts(spec.task, spec.search, rows, others, [query])[0]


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


def _draft(context: Context, tenant: str, request: JobRequest, any_host: bool) -> Draft:
    settings = context.settings
    if request.webhook:
        admit_webhook(request.webhook, settings, any_host=any_host)
    if request.evaluate:
        draft = draft_evaluation(context, tenant, request, request.evaluate, any_host)
    elif request.against or request.against_llm:
        name = "against" if request.against else "against_llm"
        raise Invalid("invalid_field", f"`{name}` goes with `evaluate`. Give that too.", name)
    elif request.continue_from:
        draft = draft_continued(context, tenant, request, request.continue_from, any_host)
    else:
        draft = draft_fresh(context, tenant, request, any_host)
    stated = {
        name: getattr(request, name) for name in {"name", "webhook"} & request.model_fields_set
    }
    spec = draft.spec.model_copy(update=stated)
    if spec.scorer:
        admit_scorer(spec.scorer, settings, any_host=any_host)
    check_parts(spec)
    check_prices(spec)
    return replace(draft, spec=spec)

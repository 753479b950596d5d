"""Submitting a job, and estimating one."""

import hashlib
import json
from dataclasses import replace

from app.engine.submission.continued import draft_continued
from app.engine.submission.draft import Draft, check_parts, check_prices
from app.engine.submission.fresh import draft_fresh
from app.engine.submission.rates import sample_prompts
from app.evaluation.allocation import allocate
from app.store import jobs
from app.store.context import Context
from casebook._domain.job import Job, JobSpec
from casebook._domain.plan import Spend
from casebook._domain.prompt import Message
from casebook._domain.spec import JobRequest
from casebook._domain.values import Notice, Value


class SamplePrompt(Value):
    messages: list[Message]
    text: str


class Estimate(Value):
    """What the job would spend at most. A search that converges spends less."""

    calls: int
    prompt_tokens: int
    completion_tokens: int
    """If replies are as long as the dataset's answers. A model that thinks first writes more."""
    cost: float | None
    """Null without `llm.price`."""
    phases: dict[str, Spend]
    """How that splits over `search`, `generator` and `holdout`. The probe is their first call.
    A teacher's calls are under `prepare`."""
    rows: dict[str, int]
    """The sizes of the `pool`, `validation` and `holdout`."""
    sample_prompt: SamplePrompt
    warnings: list[Notice]
    spec: JobSpec


def submit(
    context: Context, tenant: str, request: JobRequest, key: str | None, *, any_host: bool
) -> Job:
    """`key` is the Idempotency-Key."""
    digest = _digest(request) if key else ""
    if key and (first := jobs.find_repeat(context.db, tenant, key, digest)):
        return first
    draft = _draft(context, tenant, request, any_host)
    new = jobs.NewJob(
        spec=draft.spec.without_secrets(),
        inputs=jobs.JobInputs(
            draft.plan, context.vault.seal(draft.spec.llms, draft.spec.scorer), dialects={}
        ),
        warnings=draft.warnings,
        inline=[source.inline for source in draft.sources.values() if source.inline],
        state=draft.state,
        race=draft.race,
    )
    return jobs.create(context.db, tenant, new, key, digest)


def estimate(context: Context, tenant: str, request: JobRequest, *, any_host: bool) -> Estimate:
    draft = _draft(context, tenant, request, any_host)
    spec, plan = draft.spec, draft.plan
    rows = draft.sources[plan.pool_dataset].rows
    pool, allocation = plan.pool_rows(len(rows)), allocate(spec.budget, plan)
    if spec.search.candidates:
        all_pairs = (len(spec.search.candidates) + bool(spec.search.current_rows)) * len(
            plan.search_rows
        )
        pair, pairs = plan.rates.pair, min(all_pairs, allocation.search_pairs)
        # What the search cannot use goes to the race, if there is one.
        left = pair * (allocation.search_pairs - pairs) * bool(plan.generator_pairs)
        allocation = replace(allocation, search=pair * pairs, generator=allocation.generator + left)
    query = draft.sources[plan.validation_dataset].rows[plan.search_rows[0]]
    others = [row for row in pool if rows[row] is not query]
    [prompt] = sample_prompts(spec.task, spec.search, rows, others, [query])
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


def _digest(request: JobRequest) -> str:
    """Secrets are masked. The rows are not checked yet, and pydantic's JSON fails on bad ones."""
    text = json.dumps(request.model_dump(exclude_unset=True), default=str)
    return hashlib.sha256(text.encode()).hexdigest()


def _draft(context: Context, tenant: str, request: JobRequest, any_host: bool) -> Draft:
    if request.continue_from:
        draft = draft_continued(context, tenant, request, request.continue_from, any_host)
    else:
        draft = draft_fresh(context, tenant, request, any_host)
    check_parts(draft.spec)
    check_prices(draft.spec)
    return draft

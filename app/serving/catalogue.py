"""The names that a caller may give as `model`: aliases and job ids."""

from datetime import datetime

from app.serving import prompts
from app.store import aliases, jobs
from app.store.database import Database
from app.store.paging import Window
from casebook.schemas.replies import ServedModel

_ALIASES_LISTED = 1000
_JOBS_LISTED = 100


def find(db: Database, tenant: str, name: str) -> ServedModel:
    if name.startswith(aliases.JOB_PREFIX):
        return _model(name, name, prompts.load(db, tenant, name).job.created_at, tenant)
    alias = aliases.get(db, tenant, name)
    return _model(name, alias.job, alias.updated_at, tenant)


def listed(db: Database, tenant: str) -> list[ServedModel]:
    named = aliases.page(db, tenant, Window(_ALIASES_LISTED)).data
    succeeded = jobs.page(db, tenant, Window(_JOBS_LISTED), "succeeded").data
    return [
        *(_model(alias.name, alias.job, alias.updated_at, tenant) for alias in named),
        *(
            _model(job.id, job.id, job.created_at, tenant)
            for job in succeeded
            if job.spec.is_scored
        ),
    ]


def _model(name: str, job_id: str, created: datetime, tenant: str) -> ServedModel:
    return ServedModel(id=name, created=int(created.timestamp()), owned_by=tenant, job=job_id)

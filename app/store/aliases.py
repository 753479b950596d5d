"""Aliases: a tenant's names for results."""

from collections.abc import Collection

from sqlalchemy import bindparam, delete, select
from sqlalchemy.exc import IntegrityError

from app.store.database import Database
from app.store.paging import Window, read_page
from app.store.tables import aliases
from casebook.errors import NotFound
from casebook.schemas.replies import Alias, Page

JOB_PREFIX = "job_"
_SHOWN = select(
    aliases.c.name, aliases.c.job_id.label("job"), aliases.c.recipe, aliases.c.updated_at
)
_NAMED = _SHOWN.where(aliases.c.tenant == bindparam("tenant"), aliases.c.name == bindparam("name"))


def put(db: Database, tenant: str, name: str, job_id: str, recipe: str | None) -> Alias:
    moved = {"job_id": job_id, "recipe": recipe, "updated_at": db.now}
    statement = db.upsert(aliases).values(tenant=tenant, name=name, **moved)
    try:
        with db.writing() as connection:
            connection.execute(
                statement.on_conflict_do_update(index_elements=["tenant", "name"], set_=moved)
            )
    except IntegrityError as error:
        raise NotFound("job_not_found", f"The job {job_id} has been deleted.", "job") from error
    return get(db, tenant, name)


def get(db: Database, tenant: str, name: str) -> Alias:
    with db.reading() as connection:
        row = connection.execute(_NAMED, {"tenant": tenant, "name": name}).mappings().first()
    if row is None:
        raise NotFound(
            "alias_not_found",
            f"There is no alias {name}. GET /v1/aliases lists yours, and PUT /v1/aliases/NAME "
            'with {"job": ID} makes one.',
        )
    return Alias(**row)


def resolve(
    db: Database, tenant: str, name: str, param: str | None = None
) -> tuple[str, str | None]:
    """The job behind an alias or an id, and the recipe's id if it is not the job's own choice."""
    if name.startswith(JOB_PREFIX):
        return name, None
    try:
        alias = get(db, tenant, name)
    except NotFound:
        message = (
            f"There is no job and no alias {name}. GET /v1/jobs and /v1/aliases list yours, and "
            "PUT /v1/aliases/NAME sets an alias."
        )
        raise NotFound("job_not_found", message, param) from None
    return alias.job, alias.recipe


def of_jobs(db: Database, job_ids: Collection[str]) -> dict[str, list[Alias]]:
    """Lists each job's aliases."""
    query = _SHOWN.where(aliases.c.job_id.in_(job_ids)).order_by(aliases.c.name)
    found: dict[str, list[Alias]] = {job_id: [] for job_id in job_ids}
    with db.reading() as connection:
        for row in connection.execute(query).mappings():
            found[row["job"]].append(Alias(**row))
    return found


def page(db: Database, tenant: str, window: Window) -> Page[Alias]:
    query = _SHOWN.where(aliases.c.tenant == tenant)
    return read_page(db, query, aliases.c.name, window, lambda row: Alias(**row))


def remove(db: Database, tenant: str, name: str) -> None:
    get(db, tenant, name)
    with db.writing() as connection:
        connection.execute(
            delete(aliases).where(aliases.c.tenant == tenant, aliases.c.name == name)
        )

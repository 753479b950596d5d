"""API keys. Only a digest is stored: a key is random enough that a fast hash is safe."""

import hashlib
import secrets
from datetime import datetime

from sqlalchemy import bindparam, exists, func, insert, select, update

from app.store.database import Database
from app.store.tables import api_keys
from casebook.errors import NotFound
from casebook.schemas.values import Value

_ID_LENGTH = len("cb_") + 8
# Every request runs it, and building it takes longer than running it.
_LOOK_UP = select(
    select(api_keys.c.tenant)
    .where(api_keys.c.digest == bindparam("digest"), api_keys.c.revoked_at.is_(None))
    .scalar_subquery(),
    exists(api_keys.select()),
)


class ApiKey(Value):
    id: str
    """How the key starts."""
    tenant: str
    created_at: datetime
    revoked_at: datetime | None


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


def create(db: Database, tenant: str) -> str:
    key = f"cb_{secrets.token_hex(28)}"
    with db.writing() as connection:
        connection.execute(
            insert(api_keys).values(
                id=key[:_ID_LENGTH], tenant=tenant, digest=_digest(key), created_at=db.now
            )
        )
    return key


def list_all(db: Database) -> list[ApiKey]:
    query = select(*api_keys.c[*ApiKey.model_fields]).order_by(api_keys.c.created_at)
    with db.reading() as connection:
        return [ApiKey(**row) for row in connection.execute(query).mappings()]


def revoke(db: Database, key_or_id: str) -> None:
    key_id = key_or_id[:_ID_LENGTH]
    with db.writing() as connection:
        revoked = connection.execute(
            update(api_keys)
            .where(api_keys.c.id == key_id)
            .values(revoked_at=func.coalesce(api_keys.c.revoked_at, db.now))
        )
    if not revoked.rowcount:
        raise NotFound("key_not_found", f"There is no key {key_id}. See `casebook keys list`.")


def look_up(db: Database, key: str) -> tuple[str | None, bool]:
    """The key's tenant, if it is valid, and whether any key was ever made.

    Revoked keys count as made, so that revoking the last one does not open the service.
    """
    with db.reading() as connection:
        row = connection.execute(_LOOK_UP, {"digest": _digest(key)}).one()
    return row[0], row[1]

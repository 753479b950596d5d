import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from app.store.migrate import migrate
from app.store.tables import metadata
from casebook.errors import Conflict


def test_the_migrations_build_the_schema_that_the_code_expects(service):
    with service.context.db.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_database_from_a_newer_release_is_refused(service):
    with service.context.db.writing() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))

    with pytest.raises(Conflict, match="newer Casebook"):
        migrate(service.context.db)

"""DATABASE_URL may be left over from the user's own application."""

import sys

import pytest
from sqlalchemy import inspect

from app.cli.startup import open_context
from app.settings import Settings
from app.store.database import Database
from casebook.errors import Conflict


@pytest.fixture
def theirs(database_url, tmp_path, monkeypatch):
    url = database_url or f"sqlite:///{tmp_path}/shop.db"
    monkeypatch.setenv("DATABASE_URL", url)
    db = Database(url)
    yield db
    db.close()


def execute(db, *statements):
    with db.writing() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


def tables(db):
    return set(inspect(db.engine).get_table_names())


@pytest.mark.parametrize("table", ["orders", "jobs"])
def test_run_leaves_another_applications_database_alone(casebook, theirs, tickets, short, table):
    execute(theirs, f"CREATE TABLE {table} (id integer)")

    refusal = casebook("run", tickets, *short).refusal

    assert "DATABASE_URL" in refusal and "casebook serve" in refusal
    assert tables(theirs) == {table}


def test_a_database_that_serve_has_set_up_is_used(casebook, theirs):
    execute(theirs, "CREATE TABLE orders (id integer)")

    open_context(Settings(), beside_others=True).db.close()

    assert casebook("jobs", "--json").json == []


def test_an_empty_database_is_set_up(casebook, theirs):
    assert casebook("jobs", "--json").json == []


def test_not_even_serve_takes_over_another_applications_migrations(theirs):
    execute(
        theirs,
        "CREATE TABLE alembic_version (version_num text)",
        "INSERT INTO alembic_version VALUES ('0001')",
    )

    with pytest.raises(Conflict, match=r"alembic_version.*its own"):
        open_context(Settings(), beside_others=True)

    assert tables(theirs) == {"alembic_version"}


def test_a_users_own_migrations_package_is_never_run(casebook, tmp_path, monkeypatch):
    (tmp_path / "migrations").mkdir()
    for name in ("__init__.py", "env.py"):
        (tmp_path / "migrations" / name).write_text("raise RuntimeError('theirs')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "migrations", raising=False)

    assert casebook("jobs", "--json").json == []

"""Alembic revisions. They ship inside the wheel."""

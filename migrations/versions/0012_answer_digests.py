"""Finds an answer by its digest alone. Beside a job's id, Postgres read all of that job's rows."""

from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.drop_index(op.f("ix_answers_job_id_digest"), "answers")
    op.execute("UPDATE answers SET digest = NULL")
    op.create_index(op.f("ix_answers_digest"), "answers", ["digest"], unique=True)

"""Job names and activity, webhook messages, dataset sizes, and turns on named endpoints."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("folded_name", sa.Text(), nullable=True))
    op.add_column("jobs", sa.Column("activity", sa.JSON(none_as_null=True), nullable=True))
    op.add_column(
        "datasets", sa.Column("bytes", sa.BigInteger(), nullable=False, server_default="0")
    )
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    size = 'length(CAST("rows" AS BLOB))' if is_sqlite else 'octet_length("rows")'
    op.execute(
        f"UPDATE datasets SET bytes = (SELECT coalesce(sum({size}), 0) FROM row_blocks "
        "WHERE dataset_id = datasets.id)"
    )
    op.create_table(
        "deliveries",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("job_id", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("error", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["job_id"], ["jobs.id"], name=op.f("fk_deliveries_job_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_deliveries")),
    )
    for column in ("due_at", "job_id"):
        op.create_index(op.f(f"ix_deliveries_{column}"), "deliveries", [column])
    op.create_table(
        "endpoint_turns",
        sa.Column("endpoint", sa.Text(), nullable=False),
        sa.Column("next_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("endpoint", name=op.f("pk_endpoint_turns")),
    )

"""Rankers, the race's checkpoint, an alias's recipe, and a digest in each reply's key."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "rankers",
        sa.Column("job_id", sa.Text(), nullable=False),
        sa.Column("fold", sa.Integer(), nullable=False),
        sa.Column("arrays", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["job_id"], ["jobs.id"], name=op.f("fk_rankers_job_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("job_id", "fold", name=op.f("pk_rankers")),
    )
    op.add_column("checkpoints", sa.Column("race", sa.JSON(none_as_null=True), nullable=True))
    op.add_column("aliases", sa.Column("recipe", sa.Text(), nullable=True))
    key = ["job_id", "split", "subset", "row", "sample", "judge"]
    with op.batch_alter_table("calls") as calls:
        calls.add_column(sa.Column("digest", sa.Text(), nullable=False, server_default=""))
        calls.drop_constraint(op.f(f"uq_calls_{'_'.join(key)}"), type_="unique")
        calls.create_unique_constraint(op.f(f"uq_calls_{'_'.join(key)}_digest"), [*key, "digest"])

"""Rankers, the race, generated working, an alias's recipe, and a fuller key for each reply."""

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
    for name in ("race", "working"):
        op.add_column("checkpoints", sa.Column(name, sa.JSON(none_as_null=True), nullable=True))
    op.add_column("aliases", sa.Column("recipe", sa.Text(), nullable=True))
    key = ["job_id", "split", "subset", "row", "sample", "judge"]
    with op.batch_alter_table("calls") as calls:
        calls.drop_constraint(op.f(f"uq_calls_{'_'.join(key)}"), type_="unique")
        for name in ("digest", "wording"):
            calls.add_column(sa.Column(name, sa.Text(), nullable=False, server_default=""))
            key.append(name)
        calls.create_unique_constraint(op.f(f"uq_calls_{'_'.join(key)}"), key)

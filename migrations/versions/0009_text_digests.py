"""A digest of each embedded text, by which a tenant's other datasets find its vector.

The stored vectors stay as they are. They get their digests when their job is first revised, since
only the embedding model can tell whether its weights are still the ones that made them.
"""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_table(
        "embedding_digests",
        sa.Column("dataset_id", sa.Text(), nullable=False),
        sa.Column("recipe", sa.Text(), nullable=False),
        sa.Column("block", sa.Integer(), nullable=False),
        sa.Column("digests", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["dataset_id"],
            ["datasets.id"],
            name=op.f("fk_embedding_digests_dataset_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("dataset_id", "recipe", "block", name=op.f("pk_embedding_digests")),
    )

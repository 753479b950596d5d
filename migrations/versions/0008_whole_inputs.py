"""Inputs are embedded whole, so a block no longer counts those that were cut short."""

from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.drop_column("embedding_blocks", "cut")

"""Whether a job's cost is known, and what it has reserved for calls with no reply yet."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    for column in (
        # Earlier jobs go on showing the cost that they stored.
        sa.Column("priced", sa.Boolean(), nullable=False, server_default=sa.true()),
        sa.Column("reserved_tokens", sa.BigInteger(), nullable=False, server_default="0"),
        sa.Column("reserved_cost", sa.Double(), nullable=False, server_default="0"),
    ):
        op.add_column("jobs", column)

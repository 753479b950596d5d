"""What each call took in time and money, and which compared model it went to."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("calls", sa.Column("seconds", sa.Double()))
    op.add_column("calls", sa.Column("cost", sa.Double()))
    op.add_column("calls", sa.Column("compared", sa.Integer()))

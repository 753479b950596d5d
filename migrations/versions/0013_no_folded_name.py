"""The search for jobs reads all that the list shows, so it needs no folded copy of the name."""

from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.drop_column("jobs", "folded_name")

"""Deletes what earlier releases left behind: unused inline rows, and ended jobs' fold rankers."""

from alembic import op

revision = "0006"
down_revision = "0005"

_UNUSED = "SELECT id FROM datasets WHERE inline AND id NOT IN (SELECT dataset_id FROM job_datasets)"
_ENDED = "SELECT id FROM jobs WHERE status IN ('succeeded', 'failed', 'cancelled')"


def upgrade() -> None:
    # SQLite's foreign keys are off during a migration, so nothing cascades.
    op.execute(f"DELETE FROM row_blocks WHERE dataset_id IN ({_UNUSED})")
    op.execute(f"DELETE FROM embedding_blocks WHERE dataset_id IN ({_UNUSED})")
    op.execute(f"DELETE FROM datasets WHERE id IN ({_UNUSED})")
    op.execute(f"DELETE FROM rankers WHERE fold <> 0 AND job_id IN ({_ENDED})")
    if op.get_bind().dialect.name == "sqlite":
        # Counts as a deletion, so that the text of all earlier ones is erased from the files.
        op.execute("PRAGMA user_version = 1")

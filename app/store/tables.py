"""The schema. A change here needs a migration. Times are Unix seconds by the database."""

from typing import Any, get_args

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    false,
)

from casebook.schemas.job import Status

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "ck": "ck_%(table_name)s_%(constraint_name)s",
    }
)

# JSON, not JSONB, which would reorder keys.
_Json = JSON(none_as_null=True)
# SQLite numbers only an INTEGER key by itself.
_Serial = BigInteger().with_variant(Integer, "sqlite")


def _required(name: str, kind: Any, default: object = None) -> Column[Any]:
    return Column(name, kind, nullable=False, default=default)


def _part_of(owner: str, *, primary_key: bool = True) -> Column[str]:
    key = ForeignKey(f"{owner}s.id", ondelete="CASCADE")
    return Column(f"{owner}_id", Text, key, primary_key=primary_key, nullable=False)


api_keys = Table(
    "api_keys",
    metadata,
    Column("id", Text, primary_key=True),
    _required("tenant", Text),
    _required("digest", Text),
    _required("created_at", Double),
    Column("revoked_at", Double),
    UniqueConstraint("digest"),
)

datasets = Table(
    "datasets",
    metadata,
    Column("id", Text, primary_key=True),
    _required("tenant", Text),
    _required("name", Text),
    _required("row_count", Integer),
    _required("fields", _Json),
    # Rows that came inside a job's body. They go when the last job that uses them does.
    _required("inline", Boolean),
    Column("bytes", BigInteger, nullable=False, server_default="0"),
    _required("created_at", Double),
    Index(None, "tenant", "id"),
)

row_blocks = Table(
    "row_blocks",
    metadata,
    _part_of("dataset"),
    Column("block", Integer, primary_key=True),
    _required("rows", Text),
)

embedding_blocks = Table(
    "embedding_blocks",
    metadata,
    _part_of("dataset"),
    # A digest of the embedding model, its revision, the fields and how they were read.
    Column("recipe", Text, primary_key=True),
    Column("block", Integer, primary_key=True),
    _required("dimensions", Integer),
    _required("vectors", LargeBinary),
)

# Apart from the vectors, so that a search for digests reads none of those.
embedding_digests = Table(
    "embedding_digests",
    metadata,
    _part_of("dataset"),
    Column("recipe", Text, primary_key=True),
    Column("block", Integer, primary_key=True),
    # For each of the block's vectors, a digest of the text and the model that made it.
    _required("digests", LargeBinary),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Text, primary_key=True),
    _required("tenant", Text),
    _required("status", Text, "queued"),
    _required("phase", Text, "prepare"),
    Column("stop_reason", Text),
    _required("progress", _Json, {}),
    Column("seconds_left", Double),
    _required("warnings", _Json),
    Column("error", _Json),
    _required("calls", Integer, 0),
    _required("prompt_tokens", BigInteger, 0),
    _required("completion_tokens", BigInteger, 0),
    _required("cost", Double, 0),
    _required("estimated", Boolean, False),
    # If not, `cost` is that of the models that have a price, and is not shown.
    _required("priced", Boolean, True),
    # The worst case of the calls in flight, and of those whose reply was lost.
    _required("reserved_tokens", BigInteger, 0),
    _required("reserved_cost", Double, 0),
    _required("epoch", Integer, 0),
    Column("lease_until", Double),
    _required("due_at", Double),
    # Leases that ran out, and slices that the endpoint ended, since the last stored reply.
    _required("crashes", Integer, 0),
    _required("outages", Integer, 0),
    Column("idempotency_key", Text),
    Column("request_digest", Text),
    _required("created_at", Double),
    Column("finished_at", Double),
    Column("activity", _Json),
    CheckConstraint(f"status IN {get_args(Status)}", name="status"),
    CheckConstraint("calls >= 0", name="calls"),
    UniqueConstraint("tenant", "idempotency_key"),
    Index(None, "tenant", "id"),
    Index(None, "status", "due_at"),
    Index(None, "lease_until"),
)

# The bulky parts of a job stand apart from the row that every call updates.
job_inputs = Table(
    "job_inputs",
    metadata,
    _part_of("job"),
    _required("spec", _Json),
    _required("plan", _Json),
    _required("secrets", Text),
    _required("dialects", _Json),
)

checkpoints = Table(
    "checkpoints",
    metadata,
    _part_of("job"),
    Column("state", _Json),
    Column("result", _Json),
    Column("race", _Json),
    Column("working", _Json),
)

rankers = Table(
    "rankers",
    metadata,
    _part_of("job"),
    Column("fold", Integer, primary_key=True),
    _required("arrays", LargeBinary),
)

job_datasets = Table(
    "job_datasets",
    metadata,
    _part_of("job"),
    Column("dataset_id", Text, ForeignKey("datasets.id"), primary_key=True, index=True),
)

job_endpoints = Table(
    "job_endpoints",
    metadata,
    _part_of("job"),
    Column("endpoint", Text, primary_key=True),
)

calls = Table(
    "calls",
    metadata,
    Column("id", _Serial, primary_key=True),
    _part_of("job", primary_key=False),
    _required("split", Text),
    _required("subset", Text),
    _required("row", Integer),
    _required("sample", Integer),
    _required("judge", Boolean),
    Column("reply", Text),
    Column("answer", Text),
    Column("score", Double),
    Column("error", _Json),
    _required("prompt_tokens", BigInteger),
    _required("completion_tokens", BigInteger),
    _required("inherited", Boolean),
    # A digest of the model that replied, its server and its settings.
    Column("model", Text, nullable=False, server_default=""),
    Column("wording", Text, nullable=False, server_default=""),
    Column("against", Boolean, nullable=False, server_default=false()),
    Column("seconds", Double),
    Column("cost", Double),
    Column("compared", Integer),
    UniqueConstraint(
        *("job_id", "split", "subset", "row", "sample", "judge", "model", "wording", "against"),
        name="uq_calls_key",
    ),
    Index(None, "job_id", "id"),
)

# A `predict` job's output. A row that is not here has not been answered yet.
answers = Table(
    "answers",
    metadata,
    _part_of("job"),
    Column("row", Integer, primary_key=True),
    # Of the job and the input, on the first row that has it. Later rows find their answer by it.
    Column("digest", LargeBinary),
    Column("prediction", Text),
    Column("confidence", Double),
    Column("source", Text),
    Column("error", _Json),
    # With the job's id beside it, Postgres would read all rows of a job that it has no counts of.
    Index(None, "digest", unique=True),
)

events = Table(
    "events",
    metadata,
    Column("id", _Serial, primary_key=True),
    _part_of("job", primary_key=False),
    _required("type", Text),
    _required("at", Double),
    _required("data", _Json),
    Index(None, "job_id", "id"),
)

aliases = Table(
    "aliases",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("job_id", Text, ForeignKey("jobs.id"), nullable=False, index=True),
    _required("updated_at", Double),
    Column("recipe", Text),
)

# Webhook messages that have not been delivered yet.
deliveries = Table(
    "deliveries",
    metadata,
    Column("id", Text, primary_key=True),
    _part_of("job", primary_key=False),
    _required("status", Text),
    Column("error", _Json),
    _required("at", Double),
    _required("attempts", Integer),
    _required("due_at", Double),
    Index(None, "due_at"),
    Index(None, "job_id"),
)

# When each named endpoint with a rate limit may next be called for serving.
endpoint_turns = Table(
    "endpoint_turns",
    metadata,
    Column("endpoint", Text, primary_key=True),
    _required("next_at", Double),
)

"""The stated limits. docs/api.md lists them."""

MB = 1024 * 1024

DATASET_BYTES = 256 * MB
DATASET_ROWS = 500_000
VALUE_CHARACTERS = 100_000
JSON_DEPTH = 32
JOB_CALLS = 100_000
PROMPT_INPUTS = 256
REPLY_BYTES = MB
REQUEST_BYTES = 32 * MB
"""For a request that cannot hold a dataset."""

SHOTS = 32
SHOT_COUNTS = 6
TOP_M = 50
CANDIDATES = 10_000
SCORED_ROWS = 5_000
"""For validation, and again for the holdout."""
LABELS = 1_000
SAMPLES = 40
CONCURRENCY = 256

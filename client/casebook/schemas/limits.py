"""The stated limits. docs/api.md lists them."""

MB = 1024 * 1024

DATASET_BYTES = 256 * MB
DATASET_ROWS = 500_000
ROW_CHARACTERS = 10_000_000
FIELDS = 10_000
"""In a row, in all the rows of a dataset together, and in any other JSON object."""
VALUE_CHARACTERS = 100_000
JSON_DEPTH = 32
JOB_CALLS = 100_000
BACKLOG_CALLS = 25_000_000
"""For a `predict` job: the most samples of the most rows, and room for calls that are lost."""
PROMPT_INPUTS = 256
REPLY_BYTES = MB
REQUEST_BYTES = 32 * MB
"""For a request that cannot hold a dataset."""
READING_BYTES = 512 * MB
READING_BYTES_PER_BYTE = 8
"""Reading a file may take `READING_BYTES` of memory, and this much more for each of its bytes."""
READING_SECONDS = 300

BUNDLE_MANIFEST_BYTES = 8 * MB
BUNDLE_ROWS_BYTES = 2 * DATASET_BYTES
BUNDLE_LINE_CHARACTERS = 2 * ROW_CHARACTERS
"""Twice a dataset's limits, for JSON's own marks and for generated working."""
BUNDLE_ARRAY_GROWTH = 10
"""How many times the bundle's own size its arrays may unpack to. We do not pack them at all."""
DIMENSIONS = 8192
"""Of an embedding in a bundle."""

SHOTS = 256
SHOT_COUNTS = 6
INSTRUCTIONS = 10
OWN_MESSAGES = 1_000
TOP_M = 50
CHECKPOINT_EXEMPLARS = 3_200
"""In a checkpoint as it is shown, whose matrix has a row and a column for each."""
CANDIDATES = 10_000
SCORED_ROWS = 5_000
"""For validation, and again for the holdout."""
LABELS = 1_000
SAMPLES = 40
CONCURRENCY = 256
COMPARED_MODELS = 8

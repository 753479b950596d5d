"""Casebook finds the few-shot examples that make a language model best at a task."""

import os

# The search's matrices are small, and jobs run side by side: NumPy's threads would only contend.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

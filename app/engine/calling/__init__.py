"""Paying for a model call: reserving, sending, grading and storing it."""

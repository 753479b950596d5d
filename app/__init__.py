"""Casebook finds the few-shot examples that make a language model best at a task."""

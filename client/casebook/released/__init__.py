"""Reads what earlier releases stored. Their prompts depend on it, so it never changes."""

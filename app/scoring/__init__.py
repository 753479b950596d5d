"""Scores an answer against the expected one. Pure."""

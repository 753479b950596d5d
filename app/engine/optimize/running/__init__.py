"""Runs an optimization: prepare, search, race and holdout."""

"""What a job does: prepare, search, race and holdout."""

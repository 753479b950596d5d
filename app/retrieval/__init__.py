"""Rankers that are fitted on the pool and stored as plain arrays. Pure."""

"""Puts a job's pool together from what is stored, and fits what is not."""

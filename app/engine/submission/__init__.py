"""Turns a request into a job: checks it, splits its data, and plans its budget."""

"""Reads a file or a request's body into rows, within the stated limits."""

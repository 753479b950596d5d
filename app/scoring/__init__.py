"""Reads the answer in a reply, and scores it. Pure."""

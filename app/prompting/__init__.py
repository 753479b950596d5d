"""Rendering, answer extraction, metrics and generators. Pure."""

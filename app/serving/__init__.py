"""Prompts, predictions and exports from a result."""

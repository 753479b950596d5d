"""Ranks the pool for an input, with numpy alone. Pure."""

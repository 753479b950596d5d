"""Fits the cascade: how two opinions join, and which inputs need no call. Pure."""

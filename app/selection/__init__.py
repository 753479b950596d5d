"""Searches for the best subsets. Pure numpy: no I/O, clock or SQL."""

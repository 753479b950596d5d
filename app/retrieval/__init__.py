"""Fits rankers on the pool, with SciPy. Pure."""

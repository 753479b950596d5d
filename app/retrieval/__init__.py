"""Fits rankers on the pool, with scikit-learn. Pure."""

"""Measurements of Casebook beside its peers. Not part of the installed package."""

import app  # noqa: F401  It limits NumPy's threads, as in the product, so it must come first.

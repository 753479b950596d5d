"""The Python client of Casebook."""

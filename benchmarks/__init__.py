"""Measurements of Casebook beside its peers. Not part of the installed package."""

"""Splits, intervals and the advice. Pure."""

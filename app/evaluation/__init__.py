"""Splits, the budget plan, intervals and the verdict. Pure."""

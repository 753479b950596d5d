"""Finds what is wrong with a task's rows, before any call is paid for."""

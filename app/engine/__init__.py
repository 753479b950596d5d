"""Runs a job: its phases, the call budget, leases and the in-process runner."""

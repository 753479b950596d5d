"""Reads the answer in a model's reply, for the service and `Prompter` alike. Pure."""

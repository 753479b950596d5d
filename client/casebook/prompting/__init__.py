"""From a recipe and an input to a prompt. Pure."""

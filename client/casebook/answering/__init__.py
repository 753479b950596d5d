"""Turns an input into an answer: by the classifier, the model, or both. Pure."""

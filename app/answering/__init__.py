"""The one way from a prompt to an answer, for jobs and for serving alike."""

"""Files to rows, the task that the rows set, and checks on both."""

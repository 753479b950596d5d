"""What is fixed when a job is submitted: its plan, and how its budget is split. Pure."""

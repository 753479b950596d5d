"""What every kind of job uses to turn a request into a plan."""

"""Works out from the rows what the caller left out of a task."""

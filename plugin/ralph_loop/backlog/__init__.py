"""Works through a file of tasks, one loop for each."""

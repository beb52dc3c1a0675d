"""Gets the result of each test out of a check, without changing the check's command."""

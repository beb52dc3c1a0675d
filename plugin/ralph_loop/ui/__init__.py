"""What people see: terminal output, the live view, the log and the report."""

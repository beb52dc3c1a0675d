"""What is particular to OpenCode 1."""

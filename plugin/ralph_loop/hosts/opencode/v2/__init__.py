"""What is particular to OpenCode 2."""

"""What is common to hosts that start a process for each hook."""

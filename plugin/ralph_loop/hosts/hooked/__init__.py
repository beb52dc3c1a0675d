"""Drives loops in hosts that start a process for each hook."""

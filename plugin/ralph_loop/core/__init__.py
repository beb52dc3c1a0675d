"""The loop as data and rules. Nothing here touches a file, a clock, a process or a host."""

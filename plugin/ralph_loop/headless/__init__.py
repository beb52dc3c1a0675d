"""Loops that drive an agent's command-line program."""

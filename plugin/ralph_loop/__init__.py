"""Keeps a coding agent working until the job is provably done."""

"""Stores loop records, backlog journals and approvals, outside the project."""

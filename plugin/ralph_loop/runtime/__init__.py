"""Starts, drives and ends loops."""

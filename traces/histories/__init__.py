"""Observations, joined by allocation and task, and put in order."""

"""Readers of pasted evidence, and its replay against the machine."""

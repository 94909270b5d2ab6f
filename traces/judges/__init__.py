"""Judges hold what was observed against what the machine can have been doing."""

"""Random runs under Hypothesis, and the shrinking of those that fail."""

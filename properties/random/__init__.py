"""Random runs, drawn by Hypothesis or a seeded generator, and the shrinking of those that fail."""

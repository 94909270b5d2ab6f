"""The page of `allocward explore`: a graph that the real `step` computed, and a way to walk it."""

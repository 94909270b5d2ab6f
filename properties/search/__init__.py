"""Exhaustive search: of any model, of the simulated world, and of a machine's changed rows."""

"""Exhaustive search: of any model, of the simulated world, and of mutants of the tables."""

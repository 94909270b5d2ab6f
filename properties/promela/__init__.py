"""A second opinion: the one-task machine as Promela, with a world and invariants of its own."""

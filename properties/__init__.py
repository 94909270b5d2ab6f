"""The simulated and Linux worlds, their judges, the defects and the searches."""

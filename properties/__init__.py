"""The simulated and Linux worlds, the defects and the searches."""

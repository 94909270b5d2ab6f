"""The simulated world, and the two ways to run the machine in it."""

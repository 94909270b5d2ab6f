"""Where a supervisor runs while it is tested: simulated, on Linux, or seen from outside."""

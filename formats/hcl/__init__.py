"""HCL2 as Nomad reads it: `scan` and `syntax` give nodes, and `evaluate` their values."""

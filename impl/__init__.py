"""The supervisor: agent loop, store, host, drivers, keeper and control planes."""

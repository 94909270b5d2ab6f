"""The supervisor: agent loop, store, keeper, Linux host and control planes."""

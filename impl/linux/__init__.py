"""The agent's host on Linux: processes, cgroups, directories and checks."""

"""The `raw_exec` driver: a task is a child of the keeper, in a cgroup of its own."""

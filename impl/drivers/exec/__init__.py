"""The `exec` driver: a task of `raw_exec`, with namespaces and a root of its own."""

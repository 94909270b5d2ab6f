"""The `docker` driver."""

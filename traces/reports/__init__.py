"""The result of a replay, and its forms for people and for scripts."""

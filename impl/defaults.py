"""Defaults that a command states in its help, before it has imported the supervisor."""

MAX_FINISHED = 50
"""How many finished allocations keep their logs and history, unless the agent is told otherwise."""

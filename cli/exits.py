"""Exit statuses, the same for every command."""

HOLDS = 0
VIOLATED = 1
BAD_INPUT = 2
INCONCLUSIVE = 3
INTERRUPTED = 130

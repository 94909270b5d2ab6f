"""Exit statuses, the same for every command."""

HOLDS = 0
VIOLATED = 1
BAD_INPUT = 2
INCONCLUSIVE = 3
INTERRUPTED = 130


def of_verdict(broken: object, doubts: object) -> int:
    return VIOLATED if broken else INCONCLUSIVE if doubts else HOLDS

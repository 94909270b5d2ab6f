"""How far a template may go, and the error that stops it."""

import time

from ..go_text import MAX_TEXT_LENGTH

MAX_TOKENS = 500_000
MAX_NESTING = 100
MAX_TEMPLATE_DEPTH = 48
MAX_ROUNDS = 100_000
MAX_CPU_SECONDS = 10
MAX_QUERIES = 1000
MAX_MADE_BYTES = 64 * MAX_TEXT_LENGTH


class TemplateFault(ValueError):
    def __init__(self, line: int | None, cause: str, function: str = "") -> None:
        super().__init__(f"line {line}: {cause}")
        self.line, self.cause = line, cause
        self.function = function  # The one that failed, if the cause may quote its arguments.


class TemplateBudget:
    """What one rendering has used. Each method raises ValueError once that is too much."""

    def __init__(self) -> None:
        self._deadline = time.thread_time() + MAX_CPU_SECONDS
        self._rounds = self._made = 0

    def check_time(self) -> None:
        if time.thread_time() > self._deadline:
            raise ValueError(f"rendering passed its limit of {MAX_CPU_SECONDS} s of CPU time")

    def count_round(self) -> None:
        self._rounds += 1
        if self._rounds > MAX_ROUNDS:
            raise ValueError(f"the loops passed their limit of {MAX_ROUNDS} rounds in all")

    def count_made(self, size: int) -> None:
        self._made += size
        if self._made > MAX_MADE_BYTES:
            raise ValueError(f"the values made passed their limit of {MAX_MADE_BYTES >> 20} MiB")

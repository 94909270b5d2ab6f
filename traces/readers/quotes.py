"""The lines behind observations, kept out of memory until a finding needs one."""

import tempfile

MAX_QUOTE = 1000
_IN_MEMORY = 4 << 20


class Quotes:
    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._waiting = bytearray()
        self._written = 0

    def add(self, text: str) -> int:
        """Keep a line, and return the key to it."""
        if len(self._waiting) > _IN_MEMORY:
            self._flush()
        key = self._written + len(self._waiting)
        self._waiting += text[:MAX_QUOTE].encode(errors="replace") + b"\n"
        return key

    def get(self, key: int) -> str:
        if key < 0:
            return ""
        self._flush()
        self._file.seek(key)
        return self._file.readline().decode().strip()

    def close(self) -> None:
        self._file.close()

    def _flush(self) -> None:
        self._file.seek(self._written)
        self._written += self._file.write(self._waiting)
        self._waiting.clear()

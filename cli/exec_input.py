"""Sends what the user of `alloc exec` types or pipes in, and the size of the window."""

import base64
import contextlib
import json
import os
import select
import signal
import socket
import threading

_CHUNK = 1 << 16


def window_size() -> tuple[int, int] | None:
    for descriptor in (1, 0):
        with contextlib.suppress(OSError):
            size = os.get_terminal_size(descriptor)
            return size.lines, size.columns
    return None


class InputSender:
    """In a thread, so that a command which does not read its input can still be heard."""

    def __init__(self, connection: socket.socket, has_input: bool, escape: bytes) -> None:
        self.has_escaped = False
        self._connection, self._has_input, self._escape = connection, has_input, escape
        self._at_line_start, self._after_escape = True, False

    def start(self) -> None:
        resized, notify = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.signal(signal.SIGWINCH, lambda *_: None)
        signal.set_wakeup_fd(notify, warn_on_full_buffer=False)
        threading.Thread(target=self._run, args=(resized,), daemon=True).start()

    def _run(self, resized: int) -> None:
        with contextlib.suppress(OSError):  # The session is over, which the reader will tell.
            sources = [resized, 0] if self._has_input else [resized]
            if not self._has_input:
                self._send({"stdin": {"close": True}})
            while not self.has_escaped:
                ready = select.select(sources, [], [])[0]
                if resized in ready and os.read(resized, _CHUNK) and (size := window_size()):
                    self._send({"tty_size": {"height": size[0], "width": size[1]}})
                if 0 in ready and not self._pass_input():
                    sources.remove(0)
                    self._send({"stdin": {"close": True}})
            self._connection.shutdown(socket.SHUT_RDWR)

    def _pass_input(self) -> bool:
        """False at its end."""
        try:
            data = os.read(0, _CHUNK)
        except BlockingIOError:
            return True
        except OSError:  # as under nohup
            return False
        kept = self._unescaped(data) if self._escape else data
        self._send({"stdin": {"data": base64.b64encode(kept).decode()}})
        return bool(data)

    def _unescaped(self, data: bytes) -> bytes:
        """As in ssh, the escape character counts only at the start of a line, and twice is once."""
        kept = bytearray()
        for key in (data[index : index + 1] for index in range(len(data))):
            if self._after_escape:
                if key == b".":
                    self.has_escaped = True
                    break
                kept += key if key == self._escape else self._escape + key
                self._after_escape = False
            elif self._at_line_start and key == self._escape:
                self._after_escape = True
            else:
                kept += key
            self._at_line_start = key in b"\r\n"
        return bytes(kept)

    def _send(self, frame: object) -> None:
        self._connection.sendall(json.dumps(frame).encode() + b"\n")

"""The dialling side of yamux, which carries many streams in both directions over one connection."""

import asyncio
import itertools
import struct
from collections.abc import Awaitable, Callable

WINDOW = 256 * 1024
PING_SECONDS = 2.0
MISSED_PINGS = 3  # A frozen or unplugged peer closes nothing, so silence has to end the session.
MAX_SERVED = 1024  # Streams that the peer has opened.

_HEADER = struct.Struct(">BBHII")  # version, type, flags, stream, length
_DATA, _CREDIT, _PING, _GO_AWAY = range(4)
_SYN, _ACK, _FIN, _RESET = 1, 2, 4, 8
_MAX_FRAME = 32 * 1024  # Keeps a bulky stream from holding up a heartbeat.


class Stream:
    def __init__(self, session: "Session", number: int) -> None:
        self._session, self._number = session, number
        self._unread = bytearray()
        self._credit = WINDOW
        self._changed = asyncio.Event()
        self._broken: str | None = None
        self.peer_finished = False

    async def read(self) -> bytes:
        """Whatever has arrived, once there is some. Empty when the peer has finished."""
        await self._until(lambda: bool(self._unread) or self.peer_finished)
        data, self._unread = bytes(self._unread), bytearray()
        if data and not self.peer_finished:
            self._session.send(_CREDIT, 0, self._number, len(data))
        return data

    async def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            await self._until(lambda: (self._credit > 0 or self.peer_finished) and not self._broken)
            if not self._credit:  # Nomad reads no more of a stream that it has finished.
                raise ConnectionError("the peer has left the stream")
            size = min(len(rest), self._credit, _MAX_FRAME)
            self._credit -= size
            self._session.send(_DATA, 0, self._number, size, rest[:size])
            rest = rest[size:]

    def close(self) -> None:
        if self._session.streams.pop(self._number, None):
            self._session.send(_CREDIT, _FIN, self._number, 0)

    def receive(self, flags: int, data: bytes, credit: int) -> None:
        if len(self._unread) + len(data) > WINDOW:
            raise ConnectionError("the peer sent more than its window allows")
        self._unread += data
        self._credit += credit
        self.peer_finished |= bool(flags & _FIN)
        if flags & _RESET:
            self.fail("the peer reset the stream")
        self._changed.set()

    def fail(self, reason: str) -> None:
        self._broken = reason
        self._changed.set()

    async def _until(self, ready: Callable[[], bool]) -> None:
        while not ready():
            if self._broken:
                raise ConnectionError(self._broken)
            self._changed.clear()
            await self._changed.wait()


class Session:
    """Calls `serve` with each stream that the peer opens, and closes the stream afterwards."""

    def __init__(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        serve: Callable[[Stream], Awaitable[None]],
    ) -> None:
        self._reader, self._writer, self._serve = reader, writer, serve
        self._numbers = itertools.count(1, 2)
        self._missed_pings = 0
        self._tasks: set[asyncio.Future[None]] = set()
        self._reason = ""
        self.streams: dict[int, Stream] = {}
        self.closed = asyncio.Event()
        self._spawn(self._read_frames())
        self._spawn(self._ping())

    def open(self) -> Stream:
        if self.closed.is_set():
            raise ConnectionError(self._reason)
        number = next(self._numbers)
        self.streams[number] = Stream(self, number)
        self.send(_CREDIT, _SYN, number, 0)
        return self.streams[number]

    def send(
        self, kind: int, flags: int, stream: int, length: int, data: bytes | memoryview = b""
    ) -> None:
        if not self._writer.is_closing():
            self._writer.write(_HEADER.pack(0, kind, flags, stream, length) + data)

    def close(self, reason: str) -> None:
        if self.closed.is_set():
            return
        self._reason = reason
        self.closed.set()
        self._writer.transport.abort()
        for stream in self.streams.values():
            stream.fail(reason)
        for task in self._tasks:
            task.cancel()

    async def _read_frames(self) -> None:
        try:
            while True:
                await self._read_frame()
        except (asyncio.IncompleteReadError, ConnectionResetError, BrokenPipeError):
            self.close("the server closed the connection")
        except OSError as error:
            self.close(str(error))

    async def _read_frame(self) -> None:
        header = await self._reader.readexactly(_HEADER.size)
        version, kind, flags, number, length = _HEADER.unpack(header)
        if version != 0 or kind > _GO_AWAY or (kind == _DATA and length > WINDOW):
            raise ConnectionError("the answer is not Nomad's RPC, whose usual port is 4647")
        self._missed_pings = 0
        if kind == _GO_AWAY:
            raise ConnectionError("the server is going away")
        if kind == _PING:
            if flags & _SYN:
                self.send(_PING, _ACK, 0, length)
            return
        data = await self._reader.readexactly(length) if kind == _DATA else b""
        if flags & _SYN:
            self._accept(number)
        if stream := self.streams.get(number):
            stream.receive(flags, data, length if kind == _CREDIT else 0)

    def _accept(self, number: int) -> None:
        if len(self._tasks) >= MAX_SERVED:
            self.send(_CREDIT, _RESET, number, 0)
            return
        stream = self.streams[number] = Stream(self, number)
        self.send(_CREDIT, _ACK, number, 0)
        self._spawn(self._serve(stream)).add_done_callback(lambda _: stream.close())

    async def _ping(self) -> None:
        while self._missed_pings < MISSED_PINGS:
            self._missed_pings += 1
            self.send(_PING, _SYN, 0, 0)
            await asyncio.sleep(PING_SECONDS)
        self.close("the server has gone silent")

    def _spawn(self, work: Awaitable[None]) -> asyncio.Future[None]:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

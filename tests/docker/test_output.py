"""Output is copied once, wherever the engine's stream or the agent is cut short."""

import asyncio
import contextlib
import struct
from types import SimpleNamespace

import pytest

from allocward.impl.drivers.docker.errors import NoEngineAnswer
from allocward.impl.drivers.docker.output import copy_output
from allocward.impl.drivers.docker.record import ContainerRecord, RecordFile
from allocward.impl.prepare.layout import log_dir
from allocward.impl.task_logs import LogReader

# As Docker logs them: the parts of a long line share a time, and the streams are out of order.
MESSAGES = [
    (1, 1, b"a\n"),
    (1, 3, b"b"),
    (2, 2, b"E\n"),
    (1, 3, b"b"),
    (1, 3, b"b\n"),
    (1, 4, b"c"),
]
STAMPED = [(kind, b"2024-01-01T00:00:00.%09dZ %s" % (at, text)) for kind, at, text in MESSAGES]
FRAMES = [struct.pack(">BxxxI", kind, len(body)) + body for kind, body in STAMPED]
STREAM = b"".join(FRAMES)


def copy(folder, *chunks, breaks=False):
    left = list(chunks)

    async def readany():
        if breaks and not left:
            raise NoEngineAnswer("lost")
        return left.pop(0) if left else b""

    engine = SimpleNamespace(
        logs=lambda *_: contextlib.nullcontext(SimpleNamespace(readany=readany))
    )
    with pytest.raises(NoEngineAnswer) if breaks else contextlib.nullcontext():
        asyncio.run(copy_output(engine, "id", folder, "t", follow=False))


def output(folder, stream):
    with LogReader(folder, "t", stream) as reader:
        return b"".join(iter(reader.read, b""))


@pytest.mark.parametrize("mark_is_lost", [False, True])
@pytest.mark.parametrize("file_size", [4, 1000])
def test_each_byte_is_copied_once(tmp_path, mark_is_lost, file_size):
    for cut in range(1, len(STREAM), 13):
        folder = tmp_path / str(cut)
        log_dir(folder).mkdir(parents=True)
        (log_dir(folder) / "t.stdout.0").write_bytes(b"old\n")
        file = RecordFile(folder, "t")
        file.save(ContainerRecord(run="r", tty=False, log_limits=(9, file_size)))
        copy(folder, STREAM[: cut // 2], breaks=cut > 1)
        before = file.load()
        copy(folder, STREAM[:cut], breaks=True)
        if mark_is_lost:
            file.save(before)
        copy(folder, STREAM[:50], STREAM[50:])
        copy(folder, STREAM)
        assert (output(folder, "stdout"), output(folder, "stderr")) == (b"old\na\nbbb\nc", b"E\n")


@pytest.mark.parametrize("sent", range(1, len(MESSAGES) + 1))
def test_a_followed_log_that_starts_over_is_not_doubled(tmp_path, sent):
    """Docker 20.10 does so with the file that it has just rotated to."""
    log_dir(tmp_path).mkdir(parents=True)
    RecordFile(tmp_path, "t").save(ContainerRecord(run="r", tty=False, log_limits=(9, 1000)))

    def logs(_container, _since, follow):
        left = [b"".join(FRAMES[:sent]), STREAM, b""] if follow else [STREAM, b""]
        stream = SimpleNamespace(readany=lambda: asyncio.sleep(0, left.pop(0)))
        return contextlib.nullcontext(stream)

    asyncio.run(copy_output(SimpleNamespace(logs=logs), "id", tmp_path, "t", follow=True))
    assert (output(tmp_path, "stdout"), output(tmp_path, "stderr")) == (b"a\nbbb\nc", b"E\n")

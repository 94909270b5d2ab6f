"""One spawn request, made ready to fork."""

import contextlib
import os
import resource
import socket
from collections.abc import Iterable

from .child import Program, become_task
from .kernel import UMASK, fork_with_own_pids
from .log_names import STREAMS
from .logs import LogSpec, open_for_task
from .messages import Message
from .wire import CONFINEMENT


class Launch:
    """What only the child needs is closed by `stack`."""

    def __init__(
        self, request: Message, journal: int, least_life: float, stack: contextlib.ExitStack
    ) -> None:
        env, hard = request["env"], resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        self.program = Program(
            request["key"],
            _to_bytes(request["argv"]),
            dict(zip(_to_bytes(env), _to_bytes(env.values()), strict=True)),
            os.fsencode(request["cwd"]),
            request["user"],
            (min(request["descriptors"], hard), hard),
            request.get("umask", UMASK),  # which an older agent does not send
            # Writing to `tasks` moves one thread, which spares the kernel a global lock.
            [f"{request['memory']}/tasks"] if request["memory"] else [],
            least_life,
            request.get(CONFINEMENT),
        )

        def lent(descriptor: int) -> int:
            stack.callback(os.close, descriptor)
            return descriptor

        self.logs = LogSpec(*request["logs"]) if request["logs"] else None
        uid = self.program.user[0] if self.program.user else None
        stdout, stderr = (lent(open_for_task(self.logs, stream, uid)) for stream in STREAMS)
        self._unified: str | None = request["unified"]
        # A tuple, like `descriptors`: the open v2 cgroup that it is to be born in, if any.
        self.birthplace = (lent(os.open(self._unified, os.O_PATH)),) if self._unified else ()
        self.socket, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.socket.setblocking(False)
        self.descriptors = lent(theirs.detach()), journal, stdout, stderr

    def fork(self) -> int:
        """The slow way, which needs neither the forker nor clone3."""
        joins = [f"{self._unified}/cgroup.procs"] if self._unified else []
        program = self.program._replace(joins=self.program.joins + joins)
        fork = fork_with_own_pids if program.own_pids else os.fork
        return fork() or become_task(program, *self.descriptors)


def _to_bytes(texts: Iterable[str]) -> list[bytes]:
    """Job files are UTF-8, whatever the keeper's locale."""
    return [text.encode("utf-8", "surrogateescape") for text in texts]

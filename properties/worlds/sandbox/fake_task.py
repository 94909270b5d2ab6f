"""`python -I -S fake_task.py NAME`: a task or a stranger that does only what the rig tells it.

It blocks every signal that can be blocked, so the kernel keeps a record of what was sent. A run
starts many of these, so it imports nothing that is written in Python.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import posix

ADDRESS = b"\0allocward-rig"  # An abstract name, and so private to the network namespace.
OTHER_ADDRESS = b"RIG_SOCKET"  # The variable that gives a path instead.
SIGNALS = _signal.valid_signals() - {_signal.SIGCHLD}


def serve(role: bytes) -> None:
    rig = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    rig.connect(posix.environ.get(OTHER_ADDRESS, ADDRESS))
    rig.send(role)
    listeners: list[_socket.socket] = []
    while order := rig.recv(4096).decode():
        verb, _, argument = order.partition(" ")
        if verb == "fork" and posix.fork() == 0:
            for inherited in (rig, *listeners):
                inherited.close()
            if argument == "setsid":
                posix.setsid()
            serve(b"child")
        rig.send(b"done " + obey(verb, argument, listeners).encode())
    posix._exit(1)


def obey(verb: str, argument: str, listeners: list[_socket.socket]) -> str:
    if verb == "exit":
        posix._exit(int(argument))
    elif verb == "die":
        _signal.signal(int(argument), _signal.SIG_DFL)
        _signal.pthread_sigmask(_signal.SIG_UNBLOCK, [int(argument)])
        _signal.raise_signal(int(argument))
        posix._exit(128 + int(argument))  # PID 1 cannot die of its own signal.
    elif verb == "exhaust_memory":
        allocated = []
        while True:
            allocated.append(b"x" * (1 << 20))
    elif verb == "signals":
        pending = sorted(_signal.sigpending())
        return " ".join(str(int(_signal.sigwait([number]))) for number in pending)
    elif verb == "listen":
        return listen(argument, listeners)
    elif verb in ("read", "list", "create"):
        return use_file(verb, argument)
    return ""


def use_file(verb: str, where: str) -> str:
    """`where` begins with the name of a variable of its environment. Empty if that fails."""
    variable, slash, rest = where.encode().partition(b"/")
    path = posix.environ[variable] + slash + rest
    try:
        if verb == "list":
            return b" ".join(posix.listdir(path)).decode()
        file = posix.open(path, posix.O_CREAT if verb == "create" else posix.O_RDONLY, 0o644)
    except OSError:
        return ""
    content = posix.read(file, 1024)
    posix.close(file)
    return "created" if verb == "create" else content.decode()


def listen(where: str, listeners: list[_socket.socket]) -> str:
    """On a port of loopback, or on a path."""
    listener = _socket.socket(_socket.AF_INET if where.isdecimal() else _socket.AF_UNIX)
    try:
        listener.bind(("127.0.0.1", int(where)) if where.isdecimal() else where)
    except OSError:
        return "busy"
    listener.listen()
    listeners.append(listener)
    return ""


if __name__ == "__main__":
    _signal.pthread_sigmask(_signal.SIG_BLOCK, SIGNALS)
    _signal.signal(_signal.SIGCHLD, _signal.SIG_IGN)  # Its children need no reaping.
    serve(b"main")

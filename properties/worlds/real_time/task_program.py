"""`python -I -S task_program.py LIFE SUCCESS ON_STOP CHILD`: a task that says what it does.

Without arguments it is a stranger. Nobody steers it, and the end of its connection is its own end.
A round starts hundreds of these, so it imports nothing that is written in Python.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import posix
import sys
import time

ADDRESS = b"\0allocward-real-time"  # An abstract name, and so private to the network namespace.
KILL_SIGNAL, ASKED_SIGNAL = "SIGTERM", "SIGWINCH"  # The second cannot end a task that is starting.
FOR_EVER = 1e6
_SIGNALS = _signal.valid_signals() - {_signal.SIGCHLD}


def chance() -> float:
    return int.from_bytes(posix.urandom(2)) / (1 << 16)


def connect(introduction: str) -> _socket.socket:
    rig = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    rig.connect(ADDRESS)
    rig.send(introduction.encode())
    return rig


def variable(name: str) -> str:
    return posix.environ[f"NOMAD_{name}".encode()].decode()


def be_task(life: float, success: float, on_stop: str, child: str) -> None:
    owner = " ".join(map(variable, ("JOB_ID", "ALLOC_ID", "TASK_NAME")))
    # The kernel gives a name to one socket at a time, so no overlap is too short to be seen.
    slot, company = _socket.socket(_socket.AF_UNIX), "alone"
    try:
        slot.bind(f"\0{variable('ALLOC_NAME')} {variable('TASK_NAME')}")
    except OSError:
        company = "beside"
    if child != "none":
        leave_child(connect(f"child {owner} alone"), child == "setsid")
    rig = connect(f"main {owner} {company}")
    posix.write(1, b"started\n")
    report_signals(rig, life if life == FOR_EVER else life * chance(), on_stop == "obey")
    code = 0 if chance() < success else 1 + int(chance() * 110)
    if code > 100 and posix.getpid() != 1:  # PID 1 cannot die of its own signal.
        rig.send(b"exit 137")
        posix.kill(posix.getpid(), _signal.SIGKILL)
    rig.send(b"exit %d" % code)
    posix._exit(code)


def leave_child(its_connection: _socket.socket, own_session: bool) -> None:
    if posix.fork() == 0:
        if own_session:
            posix.setsid()
        time.sleep(FOR_EVER)
    its_connection.close()


def report_signals(rig: _socket.socket, seconds: float, obeys: bool) -> None:
    end = time.monotonic() + seconds
    while received := _signal.sigtimedwait(_SIGNALS, max(end - time.monotonic(), 0)):
        rig.send(b"signal %d" % received.si_signo)
        if obeys and received.si_signo == getattr(_signal, KILL_SIGNAL):
            end = min(end, time.monotonic() + 0.03 * chance())


if __name__ == "__main__":
    _signal.pthread_sigmask(_signal.SIG_BLOCK, _SIGNALS)
    if len(sys.argv) == 1:
        report_signals(connect("stranger - - - alone"), FOR_EVER, obeys=False)
    else:
        be_task(float(sys.argv[1]), float(sys.argv[2]), *sys.argv[3:])

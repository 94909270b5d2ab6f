"""Private PID, mount and network namespaces with only loopback. Everything inside dies with them.

Three processes take part: a warden outside, which ends with the work's status and ends the work if
its own parent dies; PID 1, which reaps orphans; and the work itself, as root of the namespaces.
This file is also run as a script, so it imports the standard library alone.
"""

import contextlib
import ctypes
import fcntl
import functools
import json
import os
import select
import signal
import socket
import struct
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NoReturn

REFUSED = 125  # The exit status when the namespaces cannot be made.

_NEW_MOUNT, _NEW_USER, _NEW_PID, _NEW_NET = 0x20000, 0x10000000, 0x20000000, 0x40000000
_NEW_CGROUP, _MNT_DETACH = 0x2000000, 2
_CGROUPS = "/sys/fs/cgroup"
_MS_RDONLY, _MS_REMOUNT, _MS_BIND, _MS_REC, _MS_PRIVATE = 1, 32, 4096, 16384, 1 << 18
_MS_SHARED = 1 << 20
_MS_HARDENED = os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC  # The same bits as mount(2)'s.
_PR_SET_PDEATHSIG, _SYS_PIDFD_OPEN = 1, 434
_PLAIN_USER = 1000
_ENGINE_NETWORK = "/run/lab-network"
_GET_FLAGS, _SET_FLAGS, _IFF_UP = 0x8913, 0x8914, 1
_IFREQ = struct.Struct("16sH22x")
_FORWARDED = {signal.SIGHUP, signal.SIGINT, signal.SIGTERM}
_SCRIPT = (sys.executable, "-I", "-S", os.path.abspath(__file__))


def isolated(command: Sequence[str]) -> list[str]:
    """The command line that runs `command` in new namespaces and exits with its status."""
    return [*_SCRIPT, "isolated", *command]


def with_read_only_cgroups(command: Sequence[str]) -> list[str]:
    """The command line that becomes `command`, under the same PID, unable to change cgroups."""
    return [*_SCRIPT, "read-only-cgroups", *command]


def with_own_cgroups(directories: Mapping[str, str], command: Sequence[str]) -> list[str]:
    """The command line that becomes `command`, to which these cgroups are all that there are."""
    return [*_SCRIPT, "own-cgroups", json.dumps(directories), *command]


def as_engine(directories: Mapping[str, str], command: Sequence[str]) -> list[str]:
    """As `with_own_cgroups`, but its other mounts stay shared with the caller's."""
    return [*_SCRIPT, "engine", json.dumps(directories), *command]


def make_room_for_engine() -> None:
    """Give the calling thread, and all that it starts, its own /run and state of Docker and CNI."""
    _libc("unshare", _NEW_MOUNT)
    _mount(None, "/", None, _MS_REC | _MS_PRIVATE)
    for directory in ("/run", "/etc/docker", "/var/lib/cni"):
        os.makedirs(directory, exist_ok=True)
        _mount(b"tmpfs", directory, b"tmpfs", 0, b"mode=755")
    _mount(None, "/", None, _MS_REC | _MS_SHARED)
    os.symlink(os.readlink("/proc/thread-self/ns/net"), _ENGINE_NETWORK)


def is_real_root() -> bool:
    return os.geteuid() == 0 and not _is_only_user()


def fork_isolated(work: Callable[[], int]) -> int:
    """Run `work` in a fork, in new namespaces. Returns a PID to wait for, or to kill."""
    return _fork(lambda: _warden(work))


def enter_own_network() -> None:
    """Give the calling thread, and all that it starts, a loopback of its own. Takes root."""
    _libc("unshare", _NEW_NET)
    _bring_loopback_up()


@functools.cache
def why_unavailable() -> str | None:
    """Why this kernel will not give us the namespaces, or None if it will."""
    import subprocess

    probe = subprocess.run([*_SCRIPT, "isolated"], capture_output=True, text=True, check=False)
    if probe.returncode == 0:
        return None
    return probe.stderr.strip() or f"the probe for namespaces exited with {probe.returncode}"


def other_interfaces() -> list[str]:
    """Network interfaces beside loopback. Some kernels put idle tunnels in every namespace."""
    with contextlib.suppress(OSError):
        if os.readlink(_ENGINE_NETWORK) == os.readlink("/proc/thread-self/ns/net"):
            return []  # It had none when the lab's engine came, whose bridges lead nowhere.
    names = (name for _, name in socket.if_nameindex() if name != "lo")
    return [name for name in names if _interface_flags(name) & _IFF_UP]


def pidfd_open(pid: int) -> int:
    """Some builds of Python lack `os.pidfd_open`."""
    return _libc("syscall", _SYS_PIDFD_OPEN, pid, 0)


def _warden(work: Callable[[], int]) -> int:
    with _refusal("open a pidfd, which takes Linux 5.3"):
        parent = pidfd_open(os.getppid())
    signal.pthread_sigmask(signal.SIG_BLOCK, _FORWARDED)
    _unshare()
    init = _fork(lambda: _init(work))
    _forward_signals(init)
    if parent in _first_readable(parent, pidfd_open(init)):
        os.kill(init, signal.SIGKILL)
    return _exit_status(os.waitpid(init, 0)[1])


def _init(work: Callable[[], int]) -> int:
    _libc("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    with _refusal("mount a private /proc"):
        _mount(None, "/", None, _MS_REC | _MS_PRIVATE)
        _mount(b"proc", "/proc", b"proc", _MS_HARDENED)
    with _refusal("bring loopback up"):
        _bring_loopback_up()

    def unblocked_work() -> int:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _FORWARDED)
        return work()

    worker = _fork(unblocked_work)
    _forward_signals(worker)
    while True:
        pid, status = os.wait()
        if pid == worker:
            return _exit_status(status)


def _unshare() -> None:
    wanted = _NEW_MOUNT | _NEW_PID | _NEW_NET
    with contextlib.suppress(PermissionError):
        _libc("unshare", wanted)
        return
    with _refusal("make namespaces, which takes root or unprivileged user namespaces"):
        _unshare_as(0, wanted)


def _unshare_as(user: int, wanted: int) -> None:
    uids, gids = f"{user} {os.geteuid()} 1", f"{user} {os.getegid()} 1"
    _libc("unshare", wanted | _NEW_USER)
    for name, text in {"setgroups": "deny", "uid_map": uids, "gid_map": gids}.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)


def _stop_passing_for_root() -> None:
    """As root, Nomad gives directories to `nobody`, whom a namespace of one user does not know."""
    if _is_only_user() and os.geteuid() == 0:
        with _refusal("nest a user namespace"):
            _unshare_as(_PLAIN_USER, 0)


def _is_only_user() -> bool:
    with contextlib.suppress(FileNotFoundError), open("/proc/self/uid_map") as file:
        return file.read().split()[2:] == ["1"]
    return False


def _confine_on_v2(directory: str, private: str) -> None:
    """A mount, since a cgroup namespace is made from within its root, and a restarted agent
    cannot enter a cgroup that hands out controllers."""
    os.makedirs(f"{directory}/agent", exist_ok=True)
    _join(f"{directory}/agent")
    _libc("unshare", _NEW_MOUNT)
    _mount(None, private, None, _MS_REC | _MS_PRIVATE)
    _mount(os.fsencode(directory), _CGROUPS, None, _MS_BIND)


def _confine_on_v1(directories: Mapping[str, str], private: str) -> None:
    """In a cgroup namespace, a new mount shows only what is beneath the namespace's root."""
    with open("/proc/self/cgroup") as file:
        hierarchies = [line.split(":")[1] for line in file]
    for directory in directories.values():
        _join(directory)
    _libc("unshare", _NEW_MOUNT | _NEW_CGROUP)
    _mount(None, private, None, _MS_REC | _MS_PRIVATE)
    while os.path.ismount(_CGROUPS):  # First, since `runc exec` believes even a hidden mount.
        _libc("umount2", os.fsencode(_CGROUPS), _MNT_DETACH)
    if private != "/":  # An engine looks there for the devices of its own network.
        _mount(b"sysfs", "/sys", b"sysfs", _MS_HARDENED)
    _mount(b"tmpfs", _CGROUPS, b"tmpfs", _MS_HARDENED, b"mode=755")
    for name in directories:
        options = next(each for each in hierarchies if name in each.split(","))
        os.mkdir(place := f"{_CGROUPS}/{name.removeprefix('name=')}")
        _mount(b"cgroup", place, b"cgroup", _MS_HARDENED, options.encode())


def _join(cgroup: str) -> None:
    with open(f"{cgroup}/cgroup.procs", "w") as file:
        file.write("0")


def make_cgroups_read_only() -> None:
    with open("/proc/self/mounts") as file:
        mounts = [line.split() for line in file]
    with _refusal("make cgroups read-only"):
        _libc("unshare", _NEW_MOUNT)
        _mount(None, "/", None, _MS_REC | _MS_PRIVATE)
        for _, path, kind, *_ in mounts:
            if kind in ("cgroup", "cgroup2"):
                locked = os.statvfs(path).f_flag & _MS_HARDENED  # A user namespace must keep these.
                _mount(None, path, None, _MS_REMOUNT | _MS_BIND | _MS_RDONLY | locked)


def _fork(work: Callable[[], int]) -> int:
    if pid := os.fork():
        return pid
    status = 1
    try:
        status = work()
    except BaseException:
        sys.excepthook(*sys.exc_info())
        sys.stderr.flush()
    finally:
        os._exit(status)


def _forward_signals(pid: int) -> None:
    for number in _FORWARDED:
        signal.signal(number, lambda received, _: os.kill(pid, received))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _FORWARDED)


def _first_readable(*descriptors: int) -> list[int]:
    poll = select.poll()
    for descriptor in descriptors:
        poll.register(descriptor, select.POLLIN)
    return [descriptor for descriptor, _ in poll.poll()]


def _exit_status(wait_status: int) -> int:
    code = os.waitstatus_to_exitcode(wait_status)
    return code if code >= 0 else 128 - code


def _bring_loopback_up() -> None:
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_FLAGS, _IFREQ.pack(b"lo", _interface_flags("lo") | _IFF_UP))


def _interface_flags(name: str) -> int:
    with socket.socket() as handle:
        answer = fcntl.ioctl(handle, _GET_FLAGS, _IFREQ.pack(name.encode(), 0))
    return int(_IFREQ.unpack(answer)[1])


def _mount(
    source: bytes | None, target: str, kind: bytes | None, flags: int, options: bytes | None = None
) -> None:
    _libc("mount", source, os.fsencode(target), kind, ctypes.c_ulong(flags), options)


def _libc(name: str, *arguments: object) -> int:
    result: int = getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


@contextlib.contextmanager
def _refusal(attempt: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        os.write(2, f"the kernel refuses to {attempt}: {error.strerror}\n".encode())
        os._exit(REFUSED)


def _become(command: Sequence[str]) -> NoReturn:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and exec keeps that.
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], list(command))
    except OSError as error:
        os.write(2, f"cannot run {command[0]}: {error.strerror}\n".encode())
        os._exit(127)


def _main(mode: str, *command: str) -> int:
    if mode == "isolated":
        return _warden(lambda: _become(command) if command else 0)
    if mode in ("own-cgroups", "engine"):
        given = json.loads(command[0])
        private = "/sys" if mode == "engine" else "/"
        with _refusal("give a process cgroups of its own"):
            _confine_on_v2(given[""], private) if "" in given else _confine_on_v1(given, private)
        _become(command[1:])
    make_cgroups_read_only()
    _stop_passing_for_root()
    _become(command)


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))

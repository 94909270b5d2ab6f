"""Gives an `exec` task its root. This runs in the child, in a mount namespace of its own.

The task's directory is the root, and holds whatever an earlier run left there. So every mount point
is reached one descriptor at a time, and no link is followed.
"""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from typing import NamedTuple

from . import mount_calls as mounts
from .mount_calls import NO_DEVICES, NO_EXEC, NO_SUID, READ_ONLY, attach, copy_tree, path_of

_INERT = NO_SUID | NO_DEVICES | NO_EXEC
_FILESYSTEMS = (
    ("/proc", "proc", _INERT, ""),
    ("/sys", "sysfs", _INERT | READ_ONLY, ""),
    ("/dev", "tmpfs", NO_SUID | NO_DEVICES, "mode=755"),
    ("/dev/pts", "devpts", NO_SUID | NO_EXEC, "newinstance,ptmxmode=0666,mode=0620"),
    ("/dev/shm", "tmpfs", _INERT, "mode=1777,size=64m"),
    ("/dev/mqueue", "mqueue", _INERT, ""),
)
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty")
_LINKS_IN_DEV = {
    "fd": "/proc/self/fd",
    "stdin": "/proc/self/fd/0",
    "stdout": "/proc/self/fd/1",
    "stderr": "/proc/self/fd/2",
    "ptmx": "pts/ptmx",
}
# The keeper writes to the logs as root, so a task may not choose what they are.
_PROTECTED = ("/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus", "/alloc/logs")
_HIDDEN = ("/proc/kcore", "/sys/firmware")


class Root(NamedTuple):
    directory: str
    shared: str  # the allocation's directory, for /alloc
    system: list[tuple[str, str]]  # source and destination, outer ones first
    hidden: list[str]  # what the system paths would show of the agent's files
    volumes: list[tuple[str, str, bool, str]]  # the same, whether read-only, and the propagation


def enter_root(plan: Root) -> None:
    """Raises OSError, which names the mount. The caller closes the descriptors that this leaves."""
    volumes = []
    # Now, while the namespace still shares mounts with the host.
    for source, destination, read_only, propagation in plan.volumes:
        with _mounting(f"{source} at {destination}"):
            flags = NO_DEVICES | (READ_ONLY if read_only else 0)
            volumes.append((copy_tree(source, flags, propagation), destination))
    with _mounting("the task's directory"):
        mounts.stop_propagation()
        root = copy_tree(plan.directory, NO_DEVICES)  # Or `mknod` would open the host's disks.
        attach(root, os.open(plan.directory, os.O_PATH))
        shared = copy_tree(plan.shared, NO_DEVICES)
    _show_system(root, plan.system, volumes)
    _attach_at(root, shared, "/alloc")
    _add_kernel_filesystems(root)
    for path in _PROTECTED:
        with _mounting(path), contextlib.suppress(FileNotFoundError):
            place = _find(root, path)
            attach(copy_tree(path_of(place), READ_ONLY | NO_DEVICES), place)
    for path in (*_HIDDEN, *plan.hidden):
        with _mounting(path), contextlib.suppress(FileNotFoundError):
            _hide(_find(root, path))
    for tree, destination in volumes:
        _attach_at(root, tree, destination)
    with _mounting("the new root"):
        mounts.make_root(root)


def _show_system(root: int, system: list[tuple[str, str]], volumes: list[tuple[int, str]]) -> None:
    trees = []
    for source, destination in system:
        with _mounting(f"{source} at {destination}"):
            trees.append((copy_tree(source, READ_ONLY | NO_DEVICES), destination))
    for index, (source, destination) in enumerate(system):
        # Mount points that the host lacks cannot be made once the path is read-only.
        for tree, inner in trees[index + 1 :] + volumes:
            rest = inner.removeprefix(f"{destination}/")
            if rest != inner and not _has_place(trees[index][0], rest, _is_directory(tree)):
                with _mounting(inner):
                    _make_place(root, inner, _is_directory(tree))
        with _mounting(f"{source} at {destination}"):
            _show(source, trees[index][0], root, destination)


def _show(source: str, tree: int, root: int, destination: str) -> None:
    """What the task's directory has there, such as a template in /etc, lies over the host's."""
    place = _make_place(root, destination, _is_directory(tree))
    is_same = os.path.sameopenfile(place, tree)  # as when both /usr and /usr/local are listed
    if _is_directory(tree) and not is_same and os.listdir(path_of(place)):
        layers = f"{path_of(place)}:{path_of(os.open(source, os.O_PATH))}"
        mounts.mount_new("overlay", place, READ_ONLY | NO_DEVICES, f"lowerdir={layers}")
    else:
        attach(tree, place)


def _add_kernel_filesystems(root: int) -> None:
    for path, kind, flags, options in _FILESYSTEMS:
        with _mounting(path):
            try:
                mounts.mount_new(kind, _make_place(root, path, True), flags, options)
            except OSError as error:
                if (kind, error.errno) != ("mqueue", errno.ENODEV):  # A kernel may lack it.
                    raise
    with _mounting("/dev"):
        for path in filter(os.path.exists, _DEVICES):
            attach(copy_tree(path, READ_ONLY), _make_place(root, path, False))
        dev = _find(root, "/dev")
        for name, target in _LINKS_IN_DEV.items():
            os.symlink(target, name, dir_fd=dev)


def _hide(place: int) -> None:
    if _is_directory(place):
        mounts.mount_new("tmpfs", place, _INERT | READ_ONLY)
    else:
        attach(copy_tree(os.devnull, READ_ONLY), place)


def _attach_at(root: int, tree: int, path: str) -> None:
    with _mounting(path):
        attach(tree, _make_place(root, path, _is_directory(tree)))


def _has_place(tree: int, path: str, is_directory: bool) -> bool:
    try:
        return _is_directory(_find(tree, path)) == is_directory
    except OSError:
        return False


def _find(root: int, path: str) -> int:
    place = root
    for name in path.strip("/").split("/"):
        place = _entry(place, name)
    return place


def _make_place(root: int, path: str, is_directory: bool) -> int:
    """A file can be mounted on a link, as /etc/resolv.conf often is, without following it."""
    place, names = root, path.strip("/").split("/")
    for depth, name in enumerate(names, 1):
        needs_directory = is_directory or depth < len(names)
        with contextlib.suppress(FileExistsError):
            if needs_directory:
                os.mkdir(name, 0o755, dir_fd=place)
            else:
                os.mknod(name, stat.S_IFREG | 0o644, dir_fd=place)
        place = _entry(place, name)
        if _is_directory(place) != needs_directory:
            what = "not a directory" if needs_directory else "a directory"
            if stat.S_ISLNK(os.fstat(place).st_mode):
                what = "a symbolic link, and links are not followed"
            raise OSError(errno.ENOTDIR, f"/{'/'.join(names[:depth])} is {what}")
    return place


def _entry(directory: int, name: str) -> int:
    return os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=directory)


def _is_directory(descriptor: int) -> bool:
    return stat.S_ISDIR(os.fstat(descriptor).st_mode)


@contextlib.contextmanager
def _mounting(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = "exec needs Linux 5.12 or later" if error.errno == errno.ENOSYS else error.strerror
        raise OSError(error.errno, f"cannot mount {what}: {cause}") from None

"""Run Python code as on a system that is neither Linux nor Unix: `python elsewhere.py CODE`.

The standard library goes first, since on such a system it would have taken other paths.
"""

import asyncio  # noqa: F401
import concurrent.futures.process  # noqa: F401
import os
import select
import signal
import socket
import subprocess  # noqa: F401
import sys
import uuid  # noqa: F401
import zoneinfo  # noqa: F401

MODULES = "fcntl grp pty pwd resource syslog termios tty"
NAMES = {
    os: "fork forkpty getuid geteuid getgid getegid getpgid setsid killpg chown mkfifo uname "
    "sysconf statvfs pread pwrite pipe2 wait wait4 waitid pidfd_open memfd_create eventfd unshare "
    "sched_getaffinity fdatasync posix_fallocate posix_fadvise register_at_fork getloadavg "
    "O_NONBLOCK O_CLOEXEC O_DIRECTORY O_NOFOLLOW O_PATH O_TMPFILE WNOHANG",
    signal: "SIGKILL SIGHUP SIGQUIT SIGCHLD SIGPIPE SIGALRM SIGUSR1 SIGUSR2 SIGSTOP alarm "
    "setitimer pthread_sigmask pidfd_send_signal",
    select: "epoll poll",
    socket: "AF_UNIX SCM_RIGHTS SO_PEERCRED",
}
OURS = ("impl.drivers", "impl.host", "impl.linux", "impl.keeper", "impl.prepare")
OURS += ("properties.lab", "properties.worlds.linux", "properties.worlds.outside")
OURS += ("properties.worlds.sandbox",)


def _refuse_linux_files(event, arguments):
    if event == "open" and str(arguments[0]).startswith(("/proc/", "/sys/")):
        raise FileNotFoundError(arguments[0])


if __name__ == "__main__":
    for name in (*MODULES.split(), *(f"allocward.{name}" for name in OURS)):
        sys.modules[name] = None
    for module, names in NAMES.items():
        for name in names.split():
            vars(module).pop(name, None)
    sys.platform = "elsewhere"
    sys.addaudithook(_refuse_linux_files)
    exec(sys.argv[1], {})

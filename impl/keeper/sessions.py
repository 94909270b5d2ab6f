"""Signals to all processes of a session, for which the kernel has no call."""

import contextlib
import os
from collections.abc import Callable

from .kernel import pidfd_send_signal
from .processes import has_exited, open_pidfd


def signal_session(
    session: int, number: int, is_ours: Callable[[int], bool] = lambda _: True
) -> bool:
    """Whether any got it. Pass `is_ours` unless the leader is a child that is not yet reaped."""
    reached = False
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if os.getsid(pid) != session or (pidfd := open_pidfd(pid)) is None:
                continue
            try:
                if os.getsid(pid) == session and is_ours(pid) and not has_exited(pidfd):
                    pidfd_send_signal(pidfd, number)
                    reached = True
            finally:
                os.close(pidfd)
    return reached

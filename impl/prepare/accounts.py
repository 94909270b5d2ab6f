"""The account that a task's `user` names."""

import os
import pwd
from typing import NamedTuple

from .errors import DRIVER_FAILURE, PrepareError


class Account(NamedTuple):
    name: str
    uid: int
    gid: int
    groups: tuple[int, ...]
    home: str


def account_of(user: str) -> Account | None:
    """None if the task runs as the agent does."""
    if not user:
        return None
    try:
        entry = pwd.getpwuid(int(user)) if user.isdecimal() else pwd.getpwnam(user)
    except (KeyError, ValueError, OverflowError):
        raise PrepareError(f'unknown user "{user}"', False, DRIVER_FAILURE) from None
    if entry.pw_uid == os.geteuid():
        return None
    if os.geteuid() != 0:
        message = f'only an agent that runs as root can start a task as user "{user}"'
        raise PrepareError(message, False, DRIVER_FAILURE)
    groups = tuple(os.getgrouplist(entry.pw_name, entry.pw_gid))
    return Account(entry.pw_name, entry.pw_uid, entry.pw_gid, groups, entry.pw_dir)

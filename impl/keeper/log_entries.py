"""Opens an entry of `alloc/logs`, where a container can put a link or a device file."""

import errno
import os
import stat

_KINDS = {stat.S_IFREG: "a plain file", stat.S_IFIFO: "a FIFO"}


def open_entry(path: str, kind: int, flags: int) -> int:
    """Raises OSError unless it is of that kind. A device is never opened: that alone can act."""
    try:
        place = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except FileNotFoundError:
        if not flags & os.O_CREAT:
            raise
        return os.open(path, flags | os.O_EXCL, 0o644)
    try:
        if stat.S_IFMT(os.fstat(place).st_mode) != kind:
            raise OSError(errno.EINVAL, f"{os.path.basename(path)} is not {_KINDS[kind]}", path)
        return os.open(f"/proc/self/fd/{place}", flags & ~os.O_CREAT)
    finally:
        os.close(place)

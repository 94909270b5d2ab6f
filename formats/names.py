"""Which names and paths of a job are safe to put on disk."""

import posixpath

MAX_NAME_BYTES = 128
SHARED_DIR = "alloc"
RECORDS_DIR = ".prepared"


def name_fault(name: str) -> str | None:
    """Why this cannot name a job or a group, if it cannot."""
    if not name:
        return "is empty"
    if not name.isprintable():
        return "holds a control character"
    if len(name.encode()) > MAX_NAME_BYTES:
        return f"is longer than {MAX_NAME_BYTES} bytes"
    if name.startswith("/") or {".", ".."} & set(name.split("/")):
        return "reads as a path that leaves its directory"
    return None


def task_name_fault(name: str) -> str | None:
    """A task's name is also the name of its directory and of its log files."""
    if "/" in name or "\\" in name:
        return "holds a slash"
    if name in (SHARED_DIR, RECORDS_DIR):
        return "is taken by a directory of the allocation"
    return name_fault(name)


def parts_within(task: str, path: str) -> tuple[str, ...] | None:
    """Where `path`, relative to the task's directory, lies beneath the allocation's directory.

    None unless that is in the task's own directory, or in the shared one and not among the logs.
    """
    parts = tuple(posixpath.normpath(f"{task}/{path}").split("/"))
    if "\0" in path or parts[0] not in (task, SHARED_DIR) or parts[:2] == (SHARED_DIR, "logs"):
        return None
    return parts


def hostname_fault(name: str) -> str | None:
    """Nomad looks only at the lengths, and not at a name that the node fills in."""
    sizes = [len(label.encode()) for label in name.removesuffix(".").split(".")]
    if not name or "${" in name or (0 < min(sizes) <= max(sizes) < 64 and len(name) < 256):
        return None
    return "is no DNS name, which has 1 to 63 characters between its dots"
